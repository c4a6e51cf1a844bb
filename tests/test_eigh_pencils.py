"""The generalized Hermitian eigenproblem."""

import numpy as np
import pytest

import hermitian
import pumice
from families import adjoint
from hermitian import check_pencil
from support import MATRICES, is_slow, public_files, read_dense


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("n", [1, 5, 37])
def test_every_kind(device, dtype, kind, n):
    a, b = hermitian.gaussian(n, dtype, 2), hermitian.definite(n, dtype, 2)
    kept = a.copy(), b.copy()
    with pumice.tuning(eigh_pencil_min_strip=12):
        w, v = pumice.eigh(a, b, type=kind, device=device)
    for member in range(2):
        check_pencil(a[member], b[member], w[member], v[member], kind)
    assert all(map(np.array_equal, (a, b), kept))


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("lower", [True, False])
def test_one_factor_serves_a_batch_from_either_triangle(device, kind, lower):
    a, b = hermitian.gaussian(7, np.complex128, 3), hermitian.definite(7, np.complex128)[0] * 50
    is_read = np.tri(7, dtype=bool) if lower else np.tri(7, dtype=bool).T
    factor = pumice.cholesky(b, upper=not lower, device=device)
    for given, is_factor in ((b, False), (factor, True)):
        halves = np.where(is_read, a, np.nan), np.where(is_read, given, np.nan)
        options = {
            "lower": lower,
            "type": kind,
            "b_is_cholesky": is_factor,
            "subset_by_index": (1, 3),
            "device": device,
        }
        w, v = pumice.eigh(*halves, **options)
        np.testing.assert_allclose(pumice.eigvalsh(*halves, **options), w, rtol=1e-13)
        for member in range(3):
            check_pencil(a[member], b, w[member], v[member], kind, slice(1, 4))


def test_a_value_range_is_in_the_pencils_units(device):
    a, b = np.diag([10.0, 20, 30, 40]), 1024 * np.eye(4)
    w, v = pumice.eigh(np.stack([a, 2 * a]), b, subset_by_value=(0.015, 0.035), device=device)
    np.testing.assert_array_equal(w * 1024, [[20, 30, np.nan, np.nan], [20, np.nan, np.nan, np.nan]])
    np.testing.assert_array_equal(v[0, :, :2], np.eye(4)[:, 1:3] / 32)
    assert np.isnan(v[0, :, 2:]).all()


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_extreme_scales_change_only_the_exponents(device, dtype, kind, sign):
    a, b = (np.round(16 * x) for x in (hermitian.gaussian(5, dtype)[0], hermitian.definite(5, dtype, condition=2)[0]))
    limit = np.finfo(dtype).maxexp
    of_b = limit - 8 if sign > 0 else -limit - 8  # near overflow, or subnormal
    of_a = of_b if kind == 1 else -sign * (limit - 8)

    def times(x, exponent):
        return (
            x.astype(np.complex128 if np.iscomplexobj(x) else float) * 2.0 ** (exponent // 2) * 2.0 ** (exponent // 2)
        ).astype(x.dtype)

    w, v = pumice.eigh(a, b, type=kind, device=device)
    far_w, far_v = pumice.eigh(times(a, of_a), times(b, of_b), type=kind, device=device)
    tolerance = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(far_w * 2.0 ** -(0 if kind == 1 else of_a + of_b), w, atol=tolerance * abs(w).max())
    np.testing.assert_allclose(far_v * 2.0 ** (of_b / (-2 if kind == 3 else 2)), v, atol=tolerance * abs(v).max())


def test_an_ill_conditioned_b(device):
    a, b = hermitian.gaussian(40, np.float64)[0], hermitian.definite(40, np.float64, condition=1e10)[0]
    check_pencil(a, b, *pumice.eigh(a, b, device=device))


@pytest.mark.parametrize("n", [6, 40])
def test_failures_name_their_cause(device, dtype, n):
    a, b = hermitian.gaussian(n, dtype, 5), hermitian.definite(n, dtype, 5)
    basis = np.eye(n - 1)[:, [*range(n - 1), 0]]  # its last vector is given twice
    b[1] = basis.T @ basis
    b[2, 3, 1] = a[3, 2, 2] = np.nan
    w, v, status = pumice.eigh(a, b, device=device, on_error="nan", return_status=True)
    assert status.tolist() == [0, pumice.Status.NOT_POSITIVE_DEFINITE, 1, 1, 0]
    assert np.isnan(w[1:4]).all()
    assert np.isnan(v[1:4]).all()
    check_pencil(a[4], b[4], w[4], v[4])
    with pytest.raises(pumice.LinAlgError, match=f"matrix 1 .* B is not positive definite.* order {n}") as caught:
        pumice.eigvalsh(a, b, device=device)
    assert caught.value.minor == n


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_a_singular_factor_is_refused(device, kind):
    with pytest.raises(pumice.LinAlgError, match=r"B is not positive definite.* order 2"):
        pumice.eigh(np.eye(3), np.diag([1.0, 0, 0]), type=kind, b_is_cholesky=True, device=device)


def test_eigenvalues_beyond_the_type_fail(device):
    with pytest.raises(pumice.LinAlgError, match="overflows"):
        pumice.eigh(1e300 * np.eye(3), 1e-300 * np.eye(3), device=device)


@pytest.mark.slow
@pytest.mark.parametrize("file", public_files("pencils", "abacus*_H.mtx*"))
def test_public_electronic_structure_pencils(device, file):
    a, b = (hermitian.from_lower(read_dense(f)) for f in (file, file.with_name(file.name.replace("_H.", "_S."))))
    if len(a) > 200 and (is_slow(device) or device == "cpu"):
        pytest.skip("too slow to check without a card")
    check_pencil(a, b, *pumice.eigh(a, b, device=device))
    lowest = pumice.eigh(
        a, adjoint(pumice.cholesky(b, upper=True)), b_is_cholesky=True, subset_by_index=(0, 3), device=device
    )
    check_pencil(a, b, *lowest, places=slice(4))


@pytest.mark.parametrize("file", public_files("pencils", "bcsstk01.mtx"))
def test_public_singular_mass_matrix(device, file):
    stiffness, mass = read_dense(file), read_dense(MATRICES / "pencils" / "bcsstm01.mtx")
    with pytest.raises(pumice.LinAlgError, match="order 4 is not"):
        pumice.eigh(stiffness, mass, device=device)
    check_pencil(mass, stiffness, *pumice.eigh(mass, stiffness, device=device))
