"""Chunked batches."""

import numpy as np
import pytest

import pumice
from derivative_cases import CASES, inputs_of, results_of
from support import needs_card

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_results_are_lazy_and_those_of_numpy(case):
    arrays = inputs_of(case, np.complex128, (5, 2))
    found = results_of(case, *(da.from_array(a, (2 + k, 1, 2, 2)) for k, a in enumerate(arrays)))
    for x, y in zip(found, results_of(case, *arrays), strict=True):
        assert (type(x), x.shape, x.dtype) == (da.Array, y.shape, y.dtype)
        np.testing.assert_allclose(x.compute(), y, rtol=0, atol=1e-12 * np.abs(y).max())


@needs_card
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_chunks_on_the_gpu_stay_there(case):
    cupy = pytest.importorskip("cupy")
    arrays = [*map(cupy.asarray, inputs_of(case, np.complex128, (5, 2)))]
    found = results_of(case, *(da.from_array(a, (2 + k, 1, 2, 2)) for k, a in enumerate(arrays)))
    for x, y in zip(da.compute(*found), results_of(case, *arrays), strict=True):
        assert type(x) is cupy.ndarray
        np.testing.assert_allclose(x.get(), y.get(), rtol=0, atol=1e-12 * float(abs(y).max()))


def test_a_single_matrix_of_integers():
    assert pumice.eigvalsh(da.from_array(np.diag([2, 1]), 1)).compute().tolist() == [1, 2]


def test_a_failure_has_its_index_in_the_whole_batch():
    a = np.tile(np.eye(2), (3, 4, 1, 1))
    a[2, 3] = 0
    chunked = da.from_array(a, (2, 2, 2, 2))
    inverse = pumice.inv(chunked)
    assert np.array_equal(inverse[:2].compute(), a[:2])
    with pytest.raises(pumice.LinAlgError, match=r"matrix \(2, 3\) .* singular") as caught:
        inverse.compute()
    assert caught.value.index == (2, 3)
    status = pumice.inv(chunked, on_error="nan", return_status=True).status.compute()
    assert np.argwhere(status).tolist() == [[2, 3]]
