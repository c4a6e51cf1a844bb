"""Sorting, condition numbers, reordered Schur forms and pencils."""

import numpy as np
import pytest
import scipy.linalg

import pumice
from checks import BOUND, check_eig, check_schur, spectral_distance
from families import adjoint, make, mixture
from support import MATRICES, is_slow, public_files, read_dense

KEYS = {"real": np.real, "modulus": np.abs}
REGIONS = {
    "lhp": lambda w: w.real < 0,
    "rhp": lambda w: w.real >= 0,
    "iuc": lambda w: abs(w) <= 1,
    "ouc": lambda w: abs(w) > 1,
}


@pytest.mark.parametrize("sort", KEYS)
@pytest.mark.parametrize("tuning", [{}, {"cpu_vector_bytes": 0, "eig_cpu_core_max_n": 0}])
def test_sorting(device, dtype, sort, tuning):
    a = mixture(6, dtype)
    with pumice.tuning(**tuning):
        w, left, right = pumice.eig(a, left=True, sort=sort, device=device)
        assert np.array_equal(np.sort(w), np.sort(pumice.eigvals(a, device=device)))
    check_eig(a, w, right)
    check_eig(a, w, left, left=True)
    keys, kind = KEYS[sort](w.astype(np.complex128)), np.finfo(dtype)
    assert np.all(np.diff(keys) <= (0 if sort == "real" else 2 * (kind.eps * keys[:, 1:] + kind.smallest_subnormal)))


def test_condition_numbers(device, dtype):
    a = make("gaussian", 9, dtype, 4)
    w, condition = pumice.eig_condition(a, device=device)
    assert condition.dtype == np.finfo(dtype).dtype
    for member, values, found in zip(a, w, condition, strict=True):
        expected, vectors = np.linalg.eig(member.astype(np.complex128))
        order = abs(values[:, None] - expected).argmin(axis=1)
        np.testing.assert_allclose(
            found, np.linalg.norm(np.linalg.inv(vectors), axis=1)[order], rtol=1e4 * np.finfo(dtype).eps
        )


def test_known_condition_numbers(device):
    a = np.array([[[1, 1e6], [0, 2]], [[2, 1], [1, 2]], [[1, 1], [0, 1]], [[np.nan, 0], [0, 1]]])
    condition = pumice.eig_condition(a, device=device, on_error="nan").condition
    np.testing.assert_allclose(condition[:2], [[np.hypot(1, 1e6)] * 2, [1, 1]], rtol=1e-14)
    assert np.all(condition[2] > 1e15)
    assert np.isnan(condition[3]).all()


def diagonal_values(t):
    w = np.diag(t).astype(np.complex128)
    for i in np.flatnonzero(np.diag(t, -1)):
        w[i : i + 2] += np.array([1j, -1j]) * np.sqrt(abs(t[i, i + 1])) * np.sqrt(abs(t[i + 1, i]))
    return w


@pytest.mark.parametrize(("region", "n", "window"), [("lhp", 7, 64), ("rhp", 21, 8), ("iuc", 26, 9), ("ouc", 1, 64)])
def test_schur_by_region(device, dtype, region, n, window):
    a = make("gaussian", n, dtype, 2) * dtype(1.5 / np.sqrt(n))
    with pumice.tuning(eig_reorder_window=window):
        t, z, counts = pumice.schur(a, sort=region, device=device)
    check_schur(a, t, z)
    for form, count in zip(t, counts, strict=True):
        assert REGIONS[region](diagonal_values(form)).tolist() == [True] * count + [False] * (n - count)


@pytest.mark.slow
def test_schur_by_mask_on_every_family(device, dtype):
    for n in (5,) if is_slow(device) else (5, 19, 200):
        a = mixture(n, dtype)
        mask = np.random.default_rng(n).random(a.shape[:-1]) < 0.4
        t, z, counts = pumice.schur(a, sort=mask, device=device)
        check_schur(a, t, z)
        assert np.all(counts >= mask.sum(axis=-1))


def test_one_row_selects_a_pair(device):
    a = np.triu(np.ones((4, 4))) + np.diag([0, 1, 2, 2]) - np.diag([0, 0, 4], -1)
    assert np.allclose(diagonal_values(pumice.schur(a, device=device).t), [1, 2, 3 + 2j, 3 - 2j])
    t, z, count = pumice.schur(a, sort=[False, False, False, True], device=device)
    assert count == 2
    assert np.allclose(diagonal_values(t), [3 + 2j, 3 - 2j, 1, 2])
    check_schur(a, t, z)


def test_reordering_keeps_failures_and_empty_matrices(device):
    a = np.array([np.diag([1.0, -1]), np.full((2, 2), np.inf)])
    t, _, counts, status = pumice.schur(a, sort="lhp", device=device, on_error="nan", return_status=True)
    assert (np.diag(t[0]).tolist(), counts.tolist(), status.tolist()) == ([-1, 1], [1, 0], [0, 1])
    assert np.isnan(t[1]).all()
    assert pumice.schur(np.zeros((2, 0, 0)), sort="iuc", device=device).selected.tolist() == [0, 0]


@pytest.mark.parametrize(("sort", "message"), [("up", "sort must be"), ([True], "2 booleans"), ([0, 1], "2 booleans")])
def test_bad_selections(sort, message):
    with pytest.raises(ValueError, match=message):
        pumice.schur(np.eye(2), sort=sort)


def check_pencil(a, b, w, v):
    """In homogeneous form, so that infinite eigenvalues count too."""
    a, b, w = a.astype(np.complex128), b.astype(np.complex128), w.astype(np.complex128)
    size_a, size_b = np.linalg.norm(a), np.linalg.norm(b)
    alpha, beta = np.where(np.isinf(w), 1, w), np.isfinite(w)
    errors = np.linalg.norm(a @ v * beta - b @ v * alpha, axis=0) / (beta * size_a + abs(alpha) * size_b)
    assert errors.max() <= BOUND * len(a) * np.finfo(v.dtype).eps
    np.testing.assert_allclose(np.linalg.norm(v, axis=0), 1, rtol=1e-5)


@pytest.mark.parametrize("scale", [1, 2.0**60])
def test_pencils(device, dtype, scale):
    a, b = make("gaussian", 12, dtype, 3) * dtype(scale), make("gaussian", 12, dtype, 1, seed=1)[0] / dtype(scale)
    w, left, right = pumice.eig(a, b, left=True, sort="modulus", device=device)
    assert np.array_equal(w, pumice.eigvals(a, b, sort="modulus", device=device))
    assert np.all(np.diff(abs(w)) <= 1e-6 * abs(w[:, 1:]))
    for k, member in enumerate(a):
        check_pencil(member, b, w[k], right[k])
        check_pencil(adjoint(member), adjoint(b), w[k].conj(), left[k])
        expected = scipy.linalg.eigvals(member.astype(np.complex128), b)
        assert spectral_distance(w[k], expected) <= 1e4 * np.finfo(dtype).eps * abs(expected).max()


def test_infinite_and_undetermined_eigenvalues():
    w = pumice.eigvals(np.diag([0, 6, 1]), np.diag([0, 2, 0]), sort="real")
    np.testing.assert_array_equal(w.real, [np.inf, 3, np.nan])
    with pytest.raises(pumice.LinAlgError, match="NaN"):
        pumice.eig(np.eye(2), np.diag([1, np.nan]))
    with pytest.raises(ValueError, match="b must be"):
        pumice.eig(np.eye(2), np.eye(3))


@pytest.mark.parametrize("path", public_files("pencils", "bcsstk01.mtx"))
def test_a_singular_mass_matrix(path):
    stiffness, mass = read_dense(path), read_dense(MATRICES / "pencils" / "bcsstm01.mtx")
    w, v = pumice.eig(stiffness, mass)
    assert np.isinf(w).sum() == np.sum(np.diag(mass) == 0) == 24
    check_pencil(stiffness, mass, w, v)
