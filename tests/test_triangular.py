"""cholesky and tri_inv."""

import numpy as np
import pytest

import pumice
from support import stride_forms
from systems import assert_small, assert_solves, conditioned, definite, gaussian

SIZES = (0, 1, 3, 8, 21, 40)


def hidden(a, upper):
    """With NaN in the half that must not be read."""
    return np.where(np.tri(a.shape[-1], k=-1, dtype=bool).T ^ upper & ~np.eye(a.shape[-1], dtype=bool), np.nan, a)


def check_cholesky(a, upper, device):
    factor = pumice.cholesky(hidden(a, upper), upper=upper, device=device)
    lower = factor.conj().swapaxes(-1, -2) if upper else factor
    diagonal = np.diagonal(lower, 0, -1, -2)
    assert factor.dtype == a.dtype
    assert not np.triu(lower, 1).any()
    assert (diagonal.real > 0).all()
    assert not diagonal.imag.any()
    wide = lower.astype(np.clongdouble)
    assert_small(wide @ wide.conj().swapaxes(-1, -2) - a, a)


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky(device, dtype, path, upper):
    for n in SIZES:
        check_cholesky(definite(dtype, 3, n), upper, device)


def test_cholesky_of_several_blocks(device, dtype):
    check_cholesky(definite(dtype, 1, 150), False, device)


def test_cholesky_at_extreme_scales(device, dtype, path):
    limits = np.finfo(dtype)
    for scale in limits.smallest_normal / 64, limits.max / 8:
        check_cholesky(definite(dtype, 2, 9) * scale, False, device)


@pytest.mark.parametrize("multiple", [3, 1000])
def test_cholesky_does_not_gather_subnormal_errors(device, dtype, multiple):
    n, tiny = 200, np.finfo(dtype).smallest_subnormal
    ordinary = multiple * (1 + np.eye(n))
    factors = pumice.cholesky(np.stack([ordinary * tiny, ordinary]).astype(dtype), device=device)
    for factor in factors[0] / np.sqrt(np.float64(tiny)), factors[1].astype(np.complex128):
        assert abs(factor @ factor.conj().T - ordinary).max() <= n * np.finfo(dtype).eps * multiple


def test_the_failing_minor_is_named(device, dtype, path):
    a = definite(dtype, 4, 20)
    a[1, 12, 12] = -1
    a[2, 3, 2] = np.inf
    with pytest.raises(pumice.LinAlgError, match=r"matrix 1 of .* minor of order 13") as raised:
        pumice.cholesky(a, device=device)
    assert raised.value.minor == 13
    factor, status = pumice.cholesky(a, device=device, on_error="nan", return_status=True)
    assert list(status) == [0, pumice.Status.NOT_POSITIVE_DEFINITE, pumice.Status.NOT_FINITE, 0]
    assert np.isnan(factor[1:3]).all()
    assert np.array_equal(factor[::3], pumice.cholesky(a[::3], device=device))


def test_a_repeated_basis_vector_is_not_definite(device, dtype, path):
    twice = [0, 1, 2, 3, 4, 0]
    a = definite(dtype, 40, 5)[:, twice][:, :, twice]
    assert (pumice.cholesky(a, device=device, on_error="nan", return_status=True).status != 0).all()


def check_inverse(a, lower, unit, device):
    given = hidden(a, not lower)
    t = np.tril(a) if lower else np.triu(a)
    if unit:
        diagonal = np.eye(a.shape[-1], dtype=bool)
        given, t = np.where(diagonal, np.nan, given), np.where(diagonal, 1, t)
    x = pumice.tri_inv(given, lower=lower, unit_diagonal=unit, device=device)
    assert np.array_equal(x, np.tril(x) if lower else np.triu(x))
    assert_small(t.astype(np.clongdouble) @ x - np.eye(a.shape[-1]), t, x)


@pytest.mark.parametrize(("lower", "unit"), [(True, False), (False, False), (True, True), (False, True)])
def test_tri_inv(device, dtype, path, lower, unit):
    for n in SIZES:
        check_inverse(definite(dtype, 2, n) * 1.5, lower, unit, device)


def test_tri_inv_of_several_blocks(device, dtype):
    check_inverse(definite(dtype, 1, 150), False, False, device)


def test_tri_inv_fails_member_by_member(device, dtype, path):
    a = np.tril(gaussian(dtype, 4, 10, 10)) + 4 * np.eye(10, dtype=dtype)
    a[0, 4, 4], a[1, 5, 2], a[2, 9, 9] = 0, np.nan, np.finfo(dtype).smallest_subnormal
    x, status = pumice.tri_inv(a, device=device, on_error="nan", return_status=True)
    assert list(status) == [pumice.Status.SINGULAR, pumice.Status.NOT_FINITE, pumice.Status.OVERFLOW, 0]
    assert np.isnan(x[:3]).all()
    assert np.isfinite(x[3]).all()


def test_any_strides(device, path):
    a = definite(np.complex128, 3, 18)
    for routine in pumice.cholesky, pumice.tri_inv:
        for form in stride_forms(a).values():
            np.testing.assert_allclose(routine(form, device=device), routine(a, device=device), atol=1e-14)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n", [65, 258])
def test_halves_across_bands_and_spans(dtype, n, upper):
    a = definite(dtype, 1, n)
    for routine, options in (pumice.cholesky, {"upper": upper}), (pumice.tri_inv, {"lower": not upper}):
        expected = routine(a, **options)
        for form in stride_forms(hidden(a, upper)).values():
            assert_small(routine(form, **options) - expected, expected)
        for place in (0, n - 1), (n - 1, n - 1), (n - 2, n - 1):
            spoilt = a.copy()
            spoilt[0][place if upper else place[::-1]] = np.inf
            assert routine(spoilt, **options, on_error="nan", return_status=True).status == pumice.Status.NOT_FINITE
    factor = pumice.cholesky(a)[0].astype(complex)
    assert_small(factor @ factor.conj().T - a, a)


def test_a_crowd_of_small_matrices(dtype):
    a = definite(dtype, 16 * pumice.get_threads() + 3, 41)
    check_cholesky(a, False, "cpu")
    check_inverse(a, True, False, "cpu")
    a[-2, 30, 30] = -1
    with pytest.raises(pumice.LinAlgError, match="minor of order 31"):
        pumice.cholesky(a)


@pytest.mark.gpu
def test_a_crowd_of_matrices_just_past_the_teams_order():
    """The limit is lowered to 8, so that a crowd's is 12."""
    a, b = definite(np.float32, 256, 11), gaussian(np.float32, 256, 11, 1)
    with pumice.tuning(factor_gpu_team_max_n=8):
        check_cholesky(a, False, "cuda")
        assert_solves(a, pumice.solve(a, b, device="cuda"), b)


@pytest.mark.gpu
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n", [49, 64, 65, 137])
def test_orders_round_the_edges_of_a_tile(dtype, n, upper):
    a = definite(dtype, 2, n)
    check_cholesky(a, upper, "cuda")
    check_inverse(a, not upper, n % 2 == 0, "cuda")


@pytest.mark.gpu
def test_panels_of_tiles(dtype):
    with pumice.tuning(factor_depth=12, factor_base=32):
        check_cholesky(definite(dtype, 2, 110), False, "cuda")
        check_inverse(definite(dtype, 1, 110), True, False, "cuda")


def test_a_failing_minor_anywhere_in_a_tile(device, dtype):
    places = [0, 7, 8, 31, 63, 64, 69]
    a = definite(dtype, len(places), 70)
    a[range(len(places)), places, places] = 0
    for member, place in zip(a, places, strict=True):
        with pytest.raises(pumice.LinAlgError) as raised:
            pumice.cholesky(member, device=device)
        assert raised.value.minor == place + 1


@pytest.mark.parametrize("n", [2, 7, 17, 21, 70])
def test_a_subnormal_negative_pivot_is_not_definite(device, dtype, n):
    """It is last, so that no later pivot gives it away; the zero in its place is not scaled up as tiny entries are."""
    a, tiny = np.tile(np.eye(n, dtype=dtype), (2, 1, 1)), np.finfo(dtype).tiny
    a[:, -1, -1] = -tiny / 4, 0
    a[1, -1, -2] = a[1, -2, -1] = np.sqrt(tiny) / 2
    options = {"device": device, "on_error": "nan", "return_status": True}
    for result in (
        pumice.cholesky(a, **options),
        pumice.solve(a, a, assume_a="pos", **options),
        pumice.eigvalsh(a.real**2, a.real, **options),
    ):
        assert list(result.status) == [pumice.Status.NOT_POSITIVE_DEFINITE] * 2


def test_cholesky_is_backward_stable_whatever_the_condition(device, dtype):
    n = 80
    check_cholesky(conditioned(dtype, n, 0.1 / np.finfo(dtype).eps, is_definite=True)[None], False, device)
    points = np.linspace(0, 1, n)
    kernel = np.exp(-((points[:, None] - points) ** 2)) + n * np.finfo(dtype).eps * np.eye(n)
    check_cholesky(kernel.astype(dtype)[None], False, device)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_bad_entry_is_found_though_zeros_surround_it(device, dtype, bad):
    rows, columns = [0, 1, 40, 65, 66, 66], [0, 0, 39, 65, 3, 66]
    a = np.tile(np.eye(67, dtype=dtype), (len(rows), 1, 1))
    a[range(len(rows)), rows, columns] = bad
    a[2, 20, 20] = 0  # bad input is the graver fault
    for routine in pumice.cholesky, pumice.tri_inv:
        x, status = routine(a, device=device, on_error="nan", return_status=True)
        assert (status == pumice.Status.NOT_FINITE).all()
        assert np.isnan(x).all()


def test_an_overflow_is_found_though_zeros_surround_it(device, dtype, path):
    a = np.eye(67, dtype=dtype)
    a[4, 3] = a[5, 4] = np.finfo(dtype).max / 8
    for given, lower in (a, True), (a.T, False), (np.asfortranarray(a), True):
        status = pumice.tri_inv(given, lower=lower, device=device, on_error="nan", return_status=True).status
        assert status == pumice.Status.OVERFLOW


def test_cholesky_with_a_few_rows_near_underflow(device, dtype):
    a = definite(dtype, 1, 70)[0].real.astype(dtype)
    a = np.round(a * 1024) / 1024 + np.eye(70, dtype=dtype)
    scales = np.where(np.arange(70) % 5 == 3, np.sqrt(np.finfo(dtype).smallest_normal) / 16, 1).astype(dtype)
    factor = pumice.cholesky(a * scales * scales[:, None], device=device)
    assert_small(factor / scales[:, None] - pumice.cholesky(a, device=device), a)
