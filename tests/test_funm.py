"""Functions of matrices."""

import numpy as np
import pytest
import scipy.linalg

import pumice
from families import make


@pytest.mark.parametrize("hermitian", [False, True])
def test_the_exponential(device, dtype, hermitian):
    a = make("gaussian", 7, dtype, 3) / 3
    a = a + a.conj().swapaxes(1, 2) if hermitian else a
    found = pumice.funm(np.tril(a) if hermitian else a, np.exp, hermitian=hermitian, device=device)
    expected = scipy.linalg.expm(a.astype(np.complex128))
    assert found.dtype == (dtype if hermitian else np.result_type(dtype, np.complex64))
    assert np.abs(found - expected).max() <= 20 * 7 * np.finfo(dtype).eps * np.abs(expected).max()


def test_a_defective_matrix_fails_alone(dtype):
    a = np.array([[[1, 0], [0, 4]], [[1, 1], [0, 1]], [[np.nan, 0], [0, 1]]], dtype)
    with pytest.raises(pumice.LinAlgError, match=r"matrix 1 .* nearly dependent"):
        pumice.funm(a[:2], np.sqrt)
    found, status = pumice.funm(a, np.sqrt, on_error="nan", return_status=True)
    assert status.tolist() == [pumice.Status.OK, pumice.Status.SINGULAR, pumice.Status.NOT_FINITE]
    np.testing.assert_allclose(found[0], np.diag([1, 2]))
    assert np.isnan(found[1:]).all()


def test_empty_input_and_a_bad_function():
    assert pumice.funm(np.zeros((3, 0, 0)), np.exp).shape == (3, 0, 0)
    with pytest.raises(ValueError, match="shape"):
        pumice.funm(np.eye(2), np.sum)
