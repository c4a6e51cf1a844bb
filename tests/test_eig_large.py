"""The GPU's large solver: on small matrices through shrunken block sizes, and at full size on a card."""

import numpy as np
import pytest
import scipy.linalg

import pumice
from checks import check_eig, check_eig_and_schur, spectral_distance
from families import FAMILIES, TYPES, make, mixture
from support import IS_EMULATED, needs_card
from workload import LARGE_EIG

pytestmark = pytest.mark.gpu


@pytest.fixture
def shrunken():
    with pumice.tuning(**LARGE_EIG):
        yield


@pytest.mark.slow
@pytest.mark.parametrize(("number", "name"), list(enumerate(FAMILIES)))
def test_every_family(shrunken, number, name):
    for dtype in [TYPES[number % 4]] if IS_EMULATED else TYPES:
        check_eig_and_schur(make(name, 19 if IS_EMULATED else 83, dtype), "cuda")


@pytest.mark.parametrize("n", [1, 2, 3, 35])
def test_awkward_sizes(shrunken, n):
    a = make("gaussian", n, np.float64)
    w, left, right = pumice.eig(a, left=True, sort="real", device="cuda")
    check_eig(a, w, right)
    check_eig(a, w, left, left=True)


def test_a_batch_with_a_failure_and_a_repair(shrunken):
    a = make("wild_entries", 10, np.complex64, 5)
    a[1, 2, 3] = np.nan
    w, v, status = pumice.eig(a, device="cuda", on_error="nan", return_status=True)
    assert status.tolist() == [0, pumice.Status.NOT_FINITE, 0, 0, 0]
    assert np.isnan(v[1]).all()
    check_eig(a[status == 0], w[status == 0], v[status == 0])


def test_no_convergence_is_a_status(shrunken):
    a = np.concatenate([make("triangular", 6, np.float64), make("gaussian", 6, np.float64)])
    with pumice.tuning(eig_sweeps_per_row=0):
        status = pumice.eigvals(a, device="cuda", on_error="nan", return_status=True).status
    assert status.tolist() == [0, pumice.Status.NO_CONVERGENCE]


@pytest.mark.slow
@pytest.mark.parametrize("blocks", [8, 17], ids=["two seats", "eight seats"])
def test_several_chains_beside_a_deflation(blocks):
    a = make("gaussian", 131, np.float32)
    with pumice.tuning(gpu_resident_blocks=blocks, eig_gpu_chain_steps=12, eig_gpu_deflation_window=11):
        w, v = pumice.eig(a, device="cuda")
        assert np.array_equal(w, pumice.eigvals(a, device="cuda"))
    check_eig(a, w, v)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "blocks", "shared_bytes"),
    [(np.float32, 1, 1 << 20), (np.float64, 2, 1 << 20), (np.complex64, 2, 60_000), (np.complex128, 1, 100_000)],
)
def test_windows_inside_the_matrix(dtype, blocks, shared_bytes):
    """Whole windows and wide tiles, with or without a block beside the chaser, and in little shared memory."""
    a = make("gaussian", 101, dtype)
    with pumice.tuning(gpu_resident_blocks=blocks, gpu_shared_bytes=shared_bytes, eig_gpu_window_percent=100):
        w, v = pumice.eig(a, device="cuda")
        assert np.array_equal(w, pumice.eigvals(a, device="cuda"))
    check_eig(a, w, v)


@needs_card
@pytest.mark.parametrize("n", [129, 200, 333])
def test_every_family_in_one_batch(dtype, n):
    check_eig_and_schur(mixture(n, dtype), "cuda")


@needs_card
@pytest.mark.parametrize(
    "name", ["grcar", "frank", "jordan", "defective", "cyclic", "companion", "triangular", "rank_one", "wild_entries"]
)
@pytest.mark.parametrize(("n", "dtype"), [(2000, np.float64), (700, np.complex64)])
def test_hard_families_at_full_size(name, n, dtype):
    a = make(name, n, dtype)
    check_eig(a, *pumice.eig(a, device="cuda"))


@needs_card
def test_hard_cases_inside_a_large_matrix():
    swaps = np.kron(np.eye(4), [[0.0, 1.0], [1.0, 0.0]])
    swaps[[0, 2, 4, 6], [7, 1, 3, 5]] = 1e-3
    skew = np.diag([0.4933, 0.0059, 0.0082], 1) - np.diag([0.4933, np.nextafter(0.0059, 0), 0.0082], -1)
    companion = np.array([[-1, -1, 9e-32], [1, 0, 0], [0, 1, 0]])
    blocks = [make("gaussian", 100, np.float64)[0], swaps, skew, np.zeros((6, 6)), companion] * 3
    a = scipy.linalg.block_diag(*blocks)
    check_eig_and_schur(a, "cuda")
    expected = np.concatenate([np.linalg.eigvals(block) for block in blocks])
    assert spectral_distance(pumice.eigvals(a, device="cuda"), expected) <= 1e-11
