"""eigh and eigvalsh against their promises, on every path of either device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import families
import hermitian
import pumice
from hermitian import check_eigh, check_values
from support import TYPES, is_slow, public_files, read_dense, stride_forms

LARGE = {"eigh_gpu_small_max_n": 0, "eigh_gpu_leaf": 5}
SPREAD = LARGE | {"gpu_resident_blocks": 6}
TWO_STAGES = {
    "eigh_gpu_two_stage_min_n": 0,
    "eigh_gpu_panel_min_rows": 32,
    "gpu_resident_blocks": 4,
    "eigh_gpu_run_groups": 3,
    "eigh_gpu_short_run_groups": 2,
    "eigh_gpu_look_ahead_min_n": 40,
}
# Each solver, made to take small matrices.
SOLVERS = [
    pytest.param(("cpu", {"eig_cpu_lanes_min_batch": 0}), id="lanes"),
    pytest.param(("cpu", {"eig_cpu_lanes_min_batch": 0, "cpu_vector_bytes": 32}), id="narrow lanes"),
    pytest.param(("cpu", {"eigh_cpu_lanes_max_n": 0}), id="core"),
    pytest.param(("cpu", {"eigh_cpu_lanes_max_n": 0, "eigh_cpu_core_max_n": 0}), id="LAPACK"),
    pytest.param(("cuda", {"eigh_gpu_few_max_n": 32}), id="teams", marks=pytest.mark.gpu),
    pytest.param(("cuda", LARGE), id="divide and conquer", marks=pytest.mark.gpu),
]


@pytest.fixture(params=SOLVERS)
def solver(request):
    device, tuning = request.param
    with pumice.tuning(**tuning):
        yield device


@pytest.mark.parametrize("n", [1, 2, 3, 13])
def test_every_family(solver, dtype, n):
    a = hermitian.mixture(n, dtype)
    kept = a.copy()
    check_eigh(a, *pumice.eigh(a, device=solver))
    check_values(a, pumice.eigvalsh(a, device=solver))
    assert np.array_equal(a, kept)


@pytest.mark.slow
@pytest.mark.parametrize("n", [32, 33, 65, 110])
def test_every_family_by_default(device, dtype, n):
    a = hermitian.mixture(n, dtype)[:: (1 + n // 12 if is_slow(device) else 1)]
    check_eigh(a, *pumice.eigh(a, device=device))


@pytest.mark.gpu
@pytest.mark.parametrize("n", [3, 4, 7, 16, 19])
def test_every_width_of_team(dtype, n):
    a = hermitian.mixture(n, dtype)[:37]
    with pumice.tuning(gpu_min_warps_per_processor=0):
        check_eigh(a, *pumice.eigh(a, device="cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("n", "batch", "tuning"),
    [
        pytest.param(2, 1, SPREAD, id="one block with mail"),
        pytest.param(37, 3, SPREAD, id="groups of blocks"),
        pytest.param(60, 1, SPREAD | {"eigh_gpu_spread_threads": 32}, id="two rows to a thread"),
        pytest.param(135, 1, SPREAD | {"eigh_gpu_spread_threads": 32, "gpu_shared_bytes": 12000}, id="spilled"),
        pytest.param(70, 5, SPREAD | {"gpu_shared_bytes": 16000}, id="in waves"),
        pytest.param(70, 2, {}, id="a block each"),
        pytest.param(34, 1, TWO_STAGES, id="shortest chase"),
        pytest.param(97, 2, TWO_STAGES, id="whole stations"),
        pytest.param(139, 1, TWO_STAGES, id="two stages"),
    ],
)
def test_every_reduction(dtype, n, batch, tuning):
    a = hermitian.gaussian(n, dtype, batch)
    with pumice.tuning(**tuning):
        w, v = pumice.eigh(a, device="cuda")
        check_eigh(a, w, v)
        check_eigh(a, *pumice.eigh(a, subset_by_index=(1, n // 9 + 1), device="cuda"), slice(1, n // 9 + 2))
        assert np.array_equal(w, pumice.eigvalsh(a, device="cuda"))


@pytest.mark.gpu
def test_a_full_chunk_is_transformed_back_in_halves():
    a = hermitian.gaussian(96, np.float64, 3)
    with pumice.tuning(**TWO_STAGES, chunk_bytes=1_400_000):
        check_eigh(a, *pumice.eigh(a, subset_by_index=(0, 3), device="cuda"), slice(0, 4))


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("tuning", [SPREAD, TWO_STAGES], ids=["spread", "two stages"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_every_family_across_blocks(tuning, dtype):
    with pumice.tuning(**tuning):
        for a in hermitian.mixture(70, dtype)[:: 4 if is_slow("cuda") else 1]:
            check_eigh(a, *pumice.eigh(a, device="cuda"))


@pytest.mark.slow
@pytest.mark.parametrize("file", public_files("tridiagonal"))
def test_public_tridiagonal_matrices(device, file):
    t = read_dense(file)
    if len(t) > (200 if is_slow(device) else 500 if device == "cpu" else np.inf):
        pytest.skip("too slow to check without a card")
    scale = 2.0 ** -np.frexp(abs(t).max())[1]
    for a in (t, (t * scale).astype(np.float32), hermitian.rotated(t, np.float64)):
        check_eigh(a, *pumice.eigh(a, device=device))


def test_ordinary_input_is_as_accurate_as_lapack(solver, dtype):
    a = hermitian.gaussian(30, dtype, 4)

    def errors(w, v):
        return np.array([hermitian.eig_residual(a, w, v).max(), hermitian.loss_of_orthogonality(v).max()])

    reference = map(np.array, zip(*(hermitian.scipy.linalg.eigh(member, driver="evd") for member in a), strict=True))
    assert np.all(errors(*pumice.eigh(a, device=solver)) <= 4 * errors(*reference))


def test_rank_one_in_float32(device):
    n = 96 if is_slow(device) else 512
    g = (np.random.default_rng(1).standard_normal(n) * np.geomspace(0.25, 1e-7, n)).astype(np.float32)
    check_eigh(np.outer(g, g), *pumice.eigh(np.outer(g, g), device=device))


def test_a_diagonal_matrix_keeps_its_tiny_entries(solver, dtype):
    diagonal = np.array([3, -1, 0, 1e-20, 3, 7.1, -2.5], dtype).real
    w, v = pumice.eigh(np.diag(diagonal).astype(dtype), device=solver)
    np.testing.assert_array_max_ulp(w, np.sort(diagonal), 1)  # mail between blocks rounds the last bit
    assert np.array_equal(v, v == 1)


@pytest.mark.parametrize("lower", [True, False])
def test_the_other_triangle_is_never_read(solver, dtype, lower):
    a = hermitian.gaussian(9, dtype, 3)
    half = np.where(np.tri(9, dtype=bool) if lower else np.tri(9, dtype=bool).T, a, np.nan).astype(dtype)
    half += np.eye(9) * (1e30j if np.iscomplexobj(a) else 0)
    expected = pumice.eigh(a, device=solver)
    for form in [half, *stride_forms(half).values()]:
        assert all(map(np.array_equal, pumice.eigh(form, lower=lower, device=solver), expected))


@given(st.integers(1, 12), st.sampled_from(TYPES), st.data())
def test_index_ranges_give_exactly_those_pairs(device, n, dtype, data):
    first = data.draw(st.integers(0, n - 1))
    last = data.draw(st.integers(first, n - 1))
    a = hermitian.mixture(n, dtype)[:5]
    with pumice.tuning(
        **data.draw(st.sampled_from([{}, LARGE | {"eigh_cpu_lanes_max_n": 0, "eigh_cpu_core_max_n": 0}]))
    ):
        w, v = pumice.eigh(a, subset_by_index=(first, last), device=device)
    check_eigh(a, w, v, slice(first, last + 1))


@pytest.mark.parametrize(("shift", "first"), [(0.01, 98), (0, 94)])
def test_an_index_range_may_cut_a_cluster(device, shift, first):
    a = np.eye(100) - shift
    check_eigh(a, *pumice.eigh(a, subset_by_index=(first, 99), device=device), slice(first, 100))


def test_value_ranges_are_half_open_and_padded(solver, dtype):
    a = np.array([np.diag(np.arange(6.0) * step) for step in (1, 2, 10)], dtype)
    w, v = pumice.eigh(a, subset_by_value=(1, 4), device=solver)
    expected = np.array([[2, 3, 4] + [np.nan] * 3, [2, 4] + [np.nan] * 4, [np.nan] * 6])
    np.testing.assert_array_equal(w, expected)
    np.testing.assert_array_equal(np.isnan(v), np.broadcast_to(np.isnan(expected)[:, None], v.shape))
    check_eigh(a[0], w[0, :3], v[0, :, :3], slice(2, 5))
    check_eigh(a[1], *pumice.eigh(a[1], subset_by_value=(-np.inf, 4), device=solver), slice(3))
    assert pumice.eigvalsh(a[0], subset_by_value=(2 - 1e-12, 3 - 1e-12), device=solver).tolist() == [2]
    assert pumice.eigh(a[2], subset_by_value=(1, 4), device=solver).eigenvectors.shape == (6, 0)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_failure_stays_with_its_matrix(solver, dtype, poison):
    a = hermitian.gaussian(6, dtype, 5)
    a[1] = np.diag([poison, 1, 1, 1, 1, 1])
    a[2, 5, 0] = -poison
    a[3] = np.finfo(dtype).max / 2
    w, v, status = pumice.eigh(a, device=solver, on_error="nan", return_status=True)
    assert status.tolist() == [0, pumice.Status.NOT_FINITE, pumice.Status.NOT_FINITE, pumice.Status.OVERFLOW, 0]
    assert np.isnan(w[1:4]).all()
    assert np.isnan(v[1:4]).all()
    assert np.isnan(pumice.eigvalsh(a, device=solver, on_error="nan")[1:4]).all()
    check_eigh(a[::4], w[::4], v[::4])
    with pytest.raises(pumice.LinAlgError, match="matrix 1 of the batch failed: the input contains NaN"):
        pumice.eigvalsh(a, device=solver)
    assert np.isfinite(pumice.eigvalsh(a[3], subset_by_index=(0, 4), device=solver)).all()


@pytest.mark.parametrize("tuning", [{}, LARGE])
def test_no_convergence_is_reported(device, tuning):
    a = np.stack([np.eye(8), hermitian.gaussian(8, np.float64)[0]])
    with pumice.tuning(eigh_sweeps_per_row=0, **tuning):
        w, status = pumice.eigvalsh(a, device=device, on_error="nan", return_status=True)
    assert status.tolist() == [0, pumice.Status.NO_CONVERGENCE]
    assert np.isnan(w).tolist() == [[False] * 8, [True] * 8]


def test_results_are_repeatable_whatever_the_chunks(solver):
    a = hermitian.gaussian(11, np.float64, 40)
    whole = pumice.eigh(a, device=solver)
    with pumice.tuning(chunk_bytes=30000):
        assert all(map(np.array_equal, pumice.eigh(a, device=solver), whole))


@pytest.mark.parametrize("shape", [(0, 0), (3, 0, 0), (0, 4, 4), (2, 0, 4, 4)])
def test_empty_input(device, shape):
    for b in (None, np.zeros(shape)):
        w, v = pumice.eigh(np.zeros(shape), b, device=device)
        assert (w.shape, v.shape) == (shape[:-1], shape)


def test_batch_dimensions_and_integers(device):
    a = families.make("gaussian", 3, np.float64, 6).reshape(2, 3, 3, 3).round().astype(int)
    np.testing.assert_allclose(pumice.eigvalsh(a, device=device), np.linalg.eigvalsh(a), atol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset_by_index": (1, 3)}, "0 <= lo <= hi < 3"),
        ({"subset_by_index": (2, 1)}, "0 <= lo <= hi"),
        ({"subset_by_index": (-1, 1)}, "0 <= lo <= hi"),
        ({"subset_by_value": (1, 1)}, "low < high"),
        ({"subset_by_value": (np.nan, 1)}, "low < high"),
        ({"subset_by_value": (0, 1), "subset_by_index": (0, 1)}, "not both"),
        ({"type": 4, "b": np.eye(3)}, "1, 2 or 3"),
        ({"b_is_cholesky": True}, "needs b"),
        ({"b": np.eye(4)}, "b must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pumice.eigh(np.eye(3), **options)
