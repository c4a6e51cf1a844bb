"""eig, eigvals and schur against mathematics and NumPy, through every solver."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pumice
from checks import check_eig, check_eig_and_schur, eig_residual, spectral_distance
from families import FAMILIES, TYPES, make, mixture
from support import is_slow, public_files, read_dense

gpu = pytest.mark.gpu
ROUTES = [
    pytest.param("cpu", {"cpu_vector_bytes": 0, "eig_cpu_core_max_n": 1000}, id="core"),
    pytest.param("cpu", {"eig_cpu_lanes_max_n": 0, "eig_cpu_core_max_n": 1000}, id="avx2-core"),
    pytest.param("cpu", {"cpu_vector_bytes": 32, "eig_cpu_lanes_min_batch": 0}, id="avx2"),
    pytest.param("cpu", {"cpu_vector_bytes": 64, "eig_cpu_lanes_min_batch": 0}, id="widest"),
    pytest.param("cpu", {"cpu_vector_bytes": 0, "eig_cpu_core_max_n": 0}, id="lapack"),
    *(pytest.param("cuda", {"eig_gpu_team": width}, id=f"team{width}", marks=gpu) for width in (1, 2, 4, 8, 16, 32)),
    pytest.param("cuda", {"gpu_shared_bytes": 0}, id="spilled", marks=gpu),
]


@pytest.mark.parametrize(("where", "tuning"), ROUTES)
def test_every_solver_on_every_family(where, tuning, dtype):
    with pumice.tuning(**tuning):
        for n in range(2, 9) if tuning.get("eig_gpu_team") == 1 else (6,) if is_slow(where) else (2, 3, 4, 6, 13, 35):
            check_eig_and_schur(mixture(n, dtype, each=1 if is_slow(where) else 3), where)


@pytest.mark.slow
@pytest.mark.parametrize("n", [*range(41), 47, 63, 64, 65, 97, 127, 128, 129])
def test_every_size(device, n):
    if is_slow(device) and n > 128:
        pytest.skip("the large solver has quicker tests of its own")
    for dtype in [TYPES[n % 4]] if is_slow(device) or n > 40 else TYPES:
        a = mixture(n, dtype) if n else np.zeros((3, 0, 0), dtype)
        check_eig_and_schur(a[: max(1, 60 // n)] if is_slow(device) and n else a, device)


@pytest.mark.parametrize("n", [3, 10, 33])
def test_ordinary_input_is_as_accurate_as_lapack(device, dtype, n):
    a = make("gaussian", n, dtype, 2 if is_slow(device) and n > 10 else 20)
    w, v = pumice.eig(a, device=device)
    expected, vectors = (np.array(part) for part in zip(*map(scipy.linalg.eig, a), strict=True))
    assert eig_residual(a, w, v).max() <= 10 * eig_residual(a, expected, vectors).max()
    assert max(map(spectral_distance, w, np.linalg.eigvals(a))) <= 1000 * n * np.finfo(dtype).eps


def test_known_spectra(device, dtype):
    n, tolerance = 12, 100 * np.finfo(dtype).eps
    roots = np.exp(2j * np.pi * np.arange(n) / n)
    assert spectral_distance(pumice.eigvals(make("cyclic", n, dtype)[0], device=device), roots) <= tolerance
    laplacian = (np.eye(n, k=1) + np.eye(n, k=-1)).astype(dtype)
    cosines = 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1))
    assert spectral_distance(pumice.eigvals(laplacian, device=device), cosines) <= tolerance
    hidden = make("shuffled_triangular", n, dtype)[0]
    assert spectral_distance(pumice.eigvals(hidden, device=device), np.diag(hidden)) == 0


def test_balancing_recovers_the_eigenvalues_of_a_scaled_matrix(device):
    a, scales = make("gaussian", 8, np.float64)[0], 2.0 ** np.arange(-70, 90, 20)
    scaled = a * scales / scales[:, None]
    assert spectral_distance(pumice.eigvals(scaled, device=device), np.linalg.eigvals(a)) <= 1e-12


def test_balancing_does_not_spoil_eigenvectors(device, dtype):
    check_eig_and_schur(make("wild_entries", 6, dtype, 40 if is_slow(device) else 2000), device)


@gpu
@pytest.mark.parametrize("n", [5, 8])
def test_threads_iterate_for_several_cohorts(n):
    """Only some cohorts have a scaled matrix, whose eigenvectors even eigvals computes; and the last is not full."""
    a = make("gaussian", n, np.float64, 45)
    a[[3, 40]] = make("wild_entries", n, np.float64, 2)
    a[17, 1, 2], a[18] = np.nan, 1.5e308
    with pumice.tuning(eig_gpu_team=1):
        w, v, status = pumice.eig(a, device="cuda", on_error="nan", return_status=True)
        assert np.array_equal(w, pumice.eigvals(a, device="cuda", on_error="nan"), equal_nan=True)
    assert {k: s for k, s in enumerate(status) if s} == {17: pumice.Status.NOT_FINITE, 18: pumice.Status.OVERFLOW}
    check_eig(a[status == 0], w[status == 0], v[status == 0])


@gpu
def test_a_narrow_team_repairs_vectors_and_keeps_the_better_eigenvalues():
    def agree(first, second, **options):
        moduli = abs(pumice.eigvals(first, sort="modulus")), abs(pumice.eigvals(second, sort="modulus", **options))
        return np.isclose(*moduli, rtol=1e-9, atol=0).all(axis=1)

    a = make("wild_entries", 6, np.float64, 300)
    a = a[agree(a, a.swapaxes(1, 2)) & ~agree(a, a, balance="permute")]  # accurate with scaling, and only with it
    with pumice.tuning(eig_gpu_team=4):
        assert agree(a, a, device="cuda").sum() >= 0.9 * len(a) > 40


@pytest.mark.parametrize(("where", "tuning"), ROUTES)
def test_a_spoilt_left_vector_with_no_part_of_the_right_direction(where, tuning):
    a = [
        [-4.659e68, -4.941e-324, -3.542e92, 5.836e171],
        [-4.544e194, 2.960e297, -5.507e279, 2.644e-74],
        [9.543e145, -1.751e185, 3.441e-3, 1.343e-203],
        [-1.612e47, -7.082e-125, -2.401e-185, -6.339e-300],
    ]
    with pumice.tuning(**tuning):
        check_eig_and_schur(np.array([a]), where)


@pytest.mark.parametrize("balance", ["permute", "none"])
def test_less_balancing(device, balance):
    a = mixture(5, np.float64)
    check_eig(a, *pumice.eig(a, balance=balance, device=device))


def test_coupled_swaps_converge(device):
    a = np.kron(np.eye(4), [[0.0, 1.0], [1.0, 0.0]])
    a[[0, 2, 4, 6], [7, 1, 3, 5]] = 1e-3
    roots = np.sqrt(1 + 1e-3 * np.array([1, 1j, -1, -1j]))
    assert spectral_distance(pumice.eigvals(a, device=device), [*roots, *-roots]) <= 1e-14


def test_nearly_skew_tridiagonal(device):
    above = np.array([0x3FDF916D32DF0E1D, 0x3F782807624514DA, 0x3F80D94D89578784], np.uint64).view(np.float64)
    below = -above
    below[1] = np.nextafter(below[1], 0)
    w = pumice.eigvals(np.diag(above, 1) + np.diag(below, -1), device=device)
    assert spectral_distance(w, np.outer([0.49328639818703j, 0.00822638419089j], [1, -1]).ravel()) <= 1e-13


def test_zero_matrix_has_independent_vectors(device):
    w, v = pumice.eig(np.zeros((6, 6)), device=device)
    assert not w.any()
    assert np.linalg.matrix_rank(v) == 6


def test_companion_matrix_that_balancing_would_ruin(device):
    a = np.array([[-1, -1, 9e-32], [1, 0, 0], [0, 1, 0]])
    w, v = pumice.eig(a, device=device)
    assert eig_residual(a, w, v) <= 2
    assert spectral_distance(w, [0, -0.5 + 0.75**0.5 * 1j, -0.5 - 0.75**0.5 * 1j]) <= 1e-15


@pytest.mark.slow
@pytest.mark.parametrize("path", public_files("nonsymmetric"))
def test_public_matrices(device, path):
    a = read_dense(path)
    if len(a) > (70 if is_slow(device) else 1000 if device == "cpu" else 2500):
        pytest.skip("too large to be quick here")
    check_eig_and_schur(a, device)


@given(data=st.data())
def test_any_finite_entries(device, data):
    n, dtype = data.draw(st.integers(1, 5)), data.draw(st.sampled_from([np.float32, np.float64]))
    limit = float(np.finfo(dtype).max) / 16
    a = data.draw(arrays.arrays(dtype, (n, n), elements=st.floats(-limit, limit, width=np.finfo(dtype).bits)))
    check_eig_and_schur(a, device)


@pytest.mark.parametrize("name", list(FAMILIES)[:6])
def test_results_do_not_depend_on_the_scale(device, name):
    a = make(name, 5, np.float64, 3)
    w, v = pumice.eig(a, device=device)
    scaled_w, scaled_v = pumice.eig(a * 2.0**300, device=device)
    assert np.array_equal(scaled_w, w * 2.0**300)
    assert np.array_equal(scaled_v, v)
