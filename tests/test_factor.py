"""inv, slogdet, cond_estimate and qr."""

import numpy as np
import pytest

import pumice
from pumice import Status
from support import stride_forms
from systems import assert_small, assert_solves, conditioned, gaussian, wilkinson

SIZES = (0, 1, 4, 11, 37)


def test_inv(device, dtype, path):
    for a in *(gaussian(dtype, 2, n, n) for n in SIZES), wilkinson(dtype, 30):
        assert_solves(a, pumice.inv(a, device=device), np.broadcast_to(np.eye(a.shape[-1]), a.shape))


def check_slogdet(a, device, expected=None):
    sign, logarithm = pumice.slogdet(a, device=device)
    expected = expected or np.linalg.slogdet(a.astype(np.complex128))
    assert (sign.dtype, logarithm.dtype) == (a.dtype, a.real.dtype)
    tolerance = 2000 * np.finfo(a.dtype).eps
    np.testing.assert_allclose(sign, expected[0], atol=tolerance)
    np.testing.assert_allclose(logarithm, expected[1], atol=tolerance, rtol=4 * np.finfo(a.dtype).eps)


def test_slogdet(device, dtype, path):
    for n in SIZES:
        check_slogdet(gaussian(dtype, 5, n, n), device)
    assert pumice.slogdet(np.eye(9, dtype=dtype), device=device) == (1, 0)
    assert pumice.slogdet(np.ones((9, 9), dtype), device=device) == (0, -np.inf)


def test_slogdet_beyond_the_range_of_its_type(device, dtype, path):
    for scale in np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max:
        check_slogdet(np.eye(6, dtype=dtype)[::-1] * scale, device, (-1, 6 * np.log(float(scale))))


@pytest.mark.parametrize("waits", [0, 1000])
@pytest.mark.parametrize("n", [30, 133, 134, 135])
def test_slogdet_despite_growth(device, n, waits):
    with pumice.tuning(solve_waits_min_n=waits):
        check_slogdet(wilkinson(np.float32, n), device, (1, (n - 1) * np.log(2)))


@pytest.fixture(params=[0, 1000], ids=["estimated", "inverted"])
def _either_way(request):
    with pumice.tuning(condition_gpu_exact_max_n=request.param):
        yield


@pytest.mark.usefixtures("_either_way")
def test_cond_estimate(device, dtype, path):
    tiny = np.finfo(dtype).smallest_normal
    for a in gaussian(dtype, 3, 1, 1), gaussian(dtype, 3, 7, 7), conditioned(dtype, 40, 1e3), wilkinson(dtype, 60):
        exact = np.linalg.cond(a.astype(np.complex128), 1).real
        for scale in 1, tiny * 64:
            ratio = pumice.cond_estimate(a * scale, device=device) / exact
            assert np.all((ratio > 1 / 3) & (ratio < 1.01))
    assert pumice.cond_estimate(np.ones((5, 5), dtype), device=device) == np.inf
    assert pumice.cond_estimate(np.diag(np.array([1 / tiny, tiny], dtype)), device=device) == np.inf


def check_qr(a, device):
    q, r = pumice.qr(a, device=device)
    rank = min(a.shape[-2:])
    assert (q.shape[-1], r.shape[-2], q.dtype, r.dtype) == (rank, rank, a.dtype, a.dtype)
    assert not np.tril(r, -1).any()
    assert_small(q.astype(np.clongdouble) @ r - a, a, units=4)
    assert_small(q.conj().mT.astype(np.clongdouble) @ q - np.eye(rank), q, units=4)
    return r


@pytest.mark.parametrize(
    "shape", [(0, 3), (3, 0), (1, 1), (4, 4), (9, 3), (3, 9), (50, 20), (20, 50), (33, 33), (70, 40)]
)
def test_qr_matches_lapack(device, dtype, path, shape):
    a = gaussian(dtype, 3, *shape)
    r, expected = check_qr(a, device), np.linalg.qr(a).R
    if np.iscomplexobj(a):  # the signs of the rows depend on the kind of reflector
        r *= np.sign(np.diagonal(r * expected, 0, -1, -2).real)[..., None]
    np.testing.assert_allclose(r, expected, atol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("batch", [1, 16])
@pytest.mark.parametrize("shape", [(700, 3), (3, 700), (300, 2), (2, 300), (1500, 1)])
def test_qr_of_slender_matrices_alone_and_in_lanes(dtype, shape, batch):
    check_qr(gaussian(dtype, batch, *shape), "cpu")


@pytest.mark.gpu
def test_qr_beyond_the_reach_of_the_panels(dtype):
    with pumice.tuning(qr_gpu_team_max_work=0, qr_gpu_panels_max_n=0):
        check_qr(gaussian(dtype, 2, 50, 20), "cuda")


def test_qr_reports_a_triangle_that_overflows(device, dtype, path):
    for columns in 2, 41:
        a = np.ones((40, columns), dtype)
        a[:, -1] = np.finfo(dtype).max / 2
        assert pumice.qr(a, device=device, on_error="nan", return_status=True).status == Status.OVERFLOW


def test_qr_of_deficient_and_graded_matrices(device, dtype, path):
    limits, a = np.finfo(dtype), gaussian(dtype, 12, 6)
    graded = a * np.array([limits.smallest_normal / 16, 1, limits.max / 32, 1e-20, 0, 1], dtype)
    for hard in 0 * a, np.ones_like(a), a * (limits.smallest_normal / 16), graded, graded[:4].T:
        check_qr(hard, device)


@pytest.mark.parametrize("routine", [pumice.inv, pumice.slogdet, pumice.cond_estimate, pumice.qr])
def test_a_member_that_is_not_finite_fails_alone(device, path, routine):
    a = gaussian(np.complex64, 3, 7, 7)
    a[1, 6, 2] = complex(0, np.nan)
    *results, status = routine(a, device=device, on_error="nan", return_status=True)
    assert list(status) == [0, Status.NOT_FINITE, 0]
    for result in results:
        assert np.isnan(result[1]).all()
        assert np.isfinite(result[::2]).all()


@pytest.mark.parametrize("routine", [pumice.inv, pumice.slogdet, pumice.cond_estimate, pumice.qr])
def test_any_strides(device, path, routine):
    a = gaussian(np.float64, 2, 13, 13)
    for form in stride_forms(a).values():
        np.testing.assert_allclose(routine(form, device=device), routine(a, device=device), atol=1e-12)
