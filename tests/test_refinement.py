"""Solves with factors in a lesser precision."""

import numpy as np
import pytest

import pumice
from pumice import Status
from systems import BLOCKED, assert_solves, conditioned, definite, gaussian, wilkinson

N = 48
PRECISIONS = ("fp32", "tf32", "bf16", "fp16")
EVERY_SIZE = {"solve_cpu_fp32_min_n": 0, "solve_gpu_fp32_min_n": 0, "solve_gpu_fp16_min_n": 0}


@pytest.fixture(autouse=True)
def _blocked():
    with pumice.tuning(**BLOCKED):
        yield


def used(precision, device, dtype):
    return precision if device == "cuda" else "fp32" if np.finfo(dtype).bits == 64 else "full"


def refined(a, b, **options):
    """The report of a solve, after checking it and the answer against a residual in long double."""
    x, info = pumice.solve(a, b, return_info=True, **options)
    assert_solves(a, x, b, units=0.1)
    residual = abs(a.astype(np.clongdouble) @ x - b).max(-2)
    error = (
        residual / (abs(a.astype(np.clongdouble)).sum(-1).max(-1)[..., None] * abs(x).max(-2) + abs(b).max(-2))
    ).max(-1)
    assert np.allclose(info.backward_error, error.astype(float), rtol=0, atol=2 * np.finfo(a.dtype).eps)
    return info


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("structure", ["gen", "pos"])
def test_each_precision_reaches_full_accuracy(device, dtype, precision, structure):
    a = conditioned(dtype, N, 20, structure == "pos")
    info = refined(a, gaussian(dtype, N, 3, seed=1), precision=precision, assume_a=structure, device=device)
    assert (info.precision, info.fell_back) == (used(precision, device, dtype), False)
    assert info.iterations > 0 or np.finfo(dtype).bits == 32
    assert info.iterations <= {"fp32": 2, "tf32": 6, "fp16": 6, "bf16": 10}[precision]


@pytest.mark.gpu
def test_gmres_succeeds_where_classical_refinement_diverges(dtype):
    a = conditioned(dtype, N, 1e4)
    info = refined(a, gaussian(dtype, N, 2, seed=1), precision="bf16", device="cuda")
    assert (info.precision, info.fell_back) == ("bf16", False)
    assert info.iterations > 6


@pytest.mark.parametrize("structure", ["gen", "pos"])
def test_entries_beyond_fp16_and_fp32_are_scaled(device, structure):
    rows, columns = 10 ** np.random.default_rng(0).uniform(-40, 40, (2, N, 1))
    columns = rows if structure == "pos" else columns**0.1
    a = 1e150 * rows * conditioned(np.float64, N, 10, structure == "pos") * columns.T
    expected = gaussian(np.float64, N, 1) / columns
    x, info = pumice.solve(a, a @ expected, precision="fp16", assume_a=structure, return_info=True, device=device)
    assert not info.fell_back
    assert abs((x - expected) * columns).max() < 1e-12


def test_hard_members_move_up_and_say_so(device):
    beyond_fp32 = np.eye(N)
    beyond_fp32[:2, :2] = [[1, 1], [1, 1 + 1e-12]]
    a = np.stack(
        [conditioned(np.float64, N, 10), beyond_fp32, conditioned(np.float64, N, 1e15), wilkinson(np.float64, N)]
    )
    info = refined(a, gaussian(np.float64, 4, N, 1), precision="fp16", device=device)
    assert list(info.precision[:2]) == [used("fp16", device, np.float64), "full"]
    assert list(info.fell_back[:2]) == [False, True]


def test_failures_are_those_of_full_precision(device):
    a, b = gaussian(np.float64, 4, N, N), gaussian(np.float64, 4, N, 1)
    a[0], a[1, 2, 3], b[2, 5] = 1, np.inf, np.nan
    x, info, status = pumice.solve(
        a, b, precision="fp16", return_info=True, return_status=True, on_error="nan", device=device
    )
    assert list(status) == [Status.SINGULAR, Status.NOT_FINITE, Status.NOT_FINITE, 0]
    assert np.isnan(x[:3]).all()
    assert np.isnan(info.backward_error[:3]).all()
    assert_solves(a[3], x[3], b[3])


def test_auto_chooses_by_size_and_dominance(device):
    a, b = gaussian(np.float64, N, N), gaussian(np.float64, N, 1, seed=1)
    assert refined(a, b, device=device).precision == "full"
    with pumice.tuning(**EVERY_SIZE):
        assert refined(a, b, device=device).precision == "fp32"
        assert refined(a + 30 * np.eye(N), b, device=device).precision == used("fp16", device, np.float64)
        assert refined(a + 30 * np.eye(N)[::-1], b, device=device).precision == used("fp16", device, np.float64)
        assert refined(a, gaussian(np.float64, N, 9), device=device).precision == "full"
        hard = refined(conditioned(np.float64, N, 1e13), b, device=device)
        assert (hard.precision, hard.fell_back) == ("full", True)
        assert hard.iterations <= 10
    with pumice.tuning(**EVERY_SIZE | {"solve_gpu_fp32_min_n": N + 1, "solve_cpu_fp32_min_n": N + 1}):
        assert refined(a, b, device=device)[::3] == ("full", False)


def test_a_zero_right_side_gives_zero(device):
    x, info = pumice.solve(gaussian(np.float64, N, N), np.zeros(N), precision="fp16", return_info=True, device=device)
    assert not x.any()
    assert info[1:] == (0, 0, False)


@pytest.mark.parametrize("trans", ["N", "T", "C"])
@pytest.mark.parametrize("structure", ["gen", "pos"])
def test_factors_are_reused(device, trans, structure):
    a = gaussian(np.complex128, 2, N, N) if structure == "gen" else definite(np.complex128, 2, N)
    given = a.copy()
    factors = pumice.lu_factor(given, precision="fp16", assume_a=structure, device=device)
    given[...] = np.nan
    assert factors.triangles.dtype == np.complex64
    b = gaussian(np.complex128, 2, N, 2, seed=1)
    x, info = pumice.lu_solve(factors, b, trans=trans, return_info=True, device=device)
    assert_solves({"N": a, "T": a.mT, "C": a.conj().mT}[trans], x, b, units=0.1)
    assert not info.fell_back.any()


def test_factors_that_broke_down_still_solve(device):
    a = np.array([[1, 1], [1, 1 + 1e-12]])
    factors = pumice.lu_factor(a, precision="fp32", device=device)
    x, info = pumice.lu_solve(factors, a[:, 1], return_info=True, device=device)
    assert list(x) == [0, 1]
    assert (info.precision, info.fell_back) == ("full", True)


@pytest.mark.gpu
def test_a_dominant_matrix_of_several_blocks(dtype):
    a = gaussian(dtype, 150, 150) + 60 * np.eye(150, dtype=dtype)
    with pumice.tuning(**EVERY_SIZE, factor_base=128):
        info = refined(a, gaussian(dtype, 150, 1, seed=1), device="cuda")
    assert (info.precision, info.fell_back) == ("fp16", False)
    assert info.iterations <= 4
