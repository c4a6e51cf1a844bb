"""svd, svdvals, pinv and lstsq against their promises, on every path of either device."""

import json

import numpy as np
import pytest
import scipy.linalg

import families
import hermitian
import pumice
from checks import assert_within_bound, loss_of_orthogonality, svd_residual
from families import adjoint
from pumice import Status
from support import is_slow, public_files, read_dense, shell, stride_forms
from systems import gaussian

LARGE = {"svd_small_max_rows": 0, "svd_cpu_lanes_max_n": 0, "svd_cpu_core_max_n": 0}
SPREAD = LARGE | {"svd_gpu_spread_min_n": 0, "svd_gpu_spread_rounds": 100}
TWO_STAGES = LARGE | {"svd_gpu_one_block_max_n": 0, "svd_gpu_spread_rounds": 0}
# Each solver, made to take small matrices.
SOLVERS = [
    pytest.param(("cpu", {"eig_cpu_lanes_min_batch": 0}), id="lanes"),
    pytest.param(("cpu", {"eig_cpu_lanes_min_batch": 0, "cpu_vector_bytes": 32}), id="narrow lanes"),
    pytest.param(("cpu", {"svd_cpu_lanes_max_n": 0}), id="core"),
    pytest.param(("cpu", LARGE), id="gesdd"),
    pytest.param(("cpu", LARGE | {"svd_cpu_divides": 0}), id="gesvd"),
    pytest.param(("cuda", {"svd_gpu_few_per_processor": 0}), id="teams", marks=pytest.mark.gpu),
    pytest.param(("cuda", {}), id="shared pairs", marks=pytest.mark.gpu),
    pytest.param(("cuda", LARGE), id="one block", marks=pytest.mark.gpu),
    pytest.param(("cuda", SPREAD | {"eigh_gpu_leaf": 3}), id="spread", marks=pytest.mark.gpu),
    pytest.param(("cuda", TWO_STAGES | {"eigh_gpu_leaf": 1}), id="two stages", marks=pytest.mark.gpu),
]


@pytest.fixture(params=SOLVERS)
def solver(request):
    device, tuning = request.param
    with pumice.tuning(**tuning):
        yield device


def with_values(values, dtype):
    rng = np.random.default_rng(1)
    u, v = (np.linalg.qr(families.gaussian(rng, (len(values),) * 2, dtype)).Q for _ in range(2))
    return (u * values @ v).astype(dtype)


def mixture(m, n, dtype):
    """The general families, and spectra that crowd together or run down to rounding error and beyond."""
    size, eps = max(m, n), float(np.finfo(dtype).eps)
    k = np.arange(size)
    spectra = [k * 0 + 1, k % 2, 1 + eps * k, np.where(k > 0, 3 * eps, 1), np.where(k > 0, 100 * eps * k, 1)]
    spectra += [np.geomspace(1, least, size) for least in (np.sqrt(eps), eps, eps**2)]
    square = np.concatenate([families.mixture(size, dtype), [with_values(s, dtype) for s in spectra]])
    return square[:, :m, :n]


def errors(a, u, s, vh):
    """The residual and the losses of orthogonality, in units of max(m, n) eps."""
    residual = svd_residual(a, u, s, vh)
    return np.array([residual.max(), loss_of_orthogonality(u).max(), loss_of_orthogonality(adjoint(vh)).max()])


def check_svd(a, u, s, vh):
    assert u.dtype == vh.dtype == a.dtype
    assert s.dtype == a.real.dtype
    assert np.all(np.diff(s) <= 0)
    assert np.all(s >= 0)
    assert_within_bound(errors(a, u, s, vh), "residual and orthogonality")


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 2), (3, 3), (1, 4), (7, 4), (7, 9), (12, 12)])
def test_every_family(solver, dtype, m, n):
    a = mixture(m, n, dtype)[:: -3 if is_slow(solver) and m * n > 9 else 1]
    kept, full = a.copy(), m > 5 or n == 4
    u, s, vh = pumice.svd(a, full, device=solver)
    assert (u.shape[-1], vh.shape[-2]) == ((m, n) if full else (min(m, n),) * 2)
    check_svd(a, u, s, vh)
    assert np.array_equal(a, kept)


@pytest.mark.slow
@pytest.mark.parametrize(("m", "n"), [(20, 19), (32, 32), (64, 17), (33, 33), (40, 75), (70, 70)])
def test_every_family_by_default(device, dtype, m, n):
    a = mixture(m, n, dtype)[:: -1 - (n // 4 if is_slow(device) else 0)]
    check_svd(a, *pumice.svd(a, device=device))


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tuning", "m", "n"),
    [
        (SPREAD | {"gpu_resident_blocks": 10}, 35, 35),
        (SPREAD | {"gpu_resident_blocks": 9}, 70, 21),
        (TWO_STAGES | {"eigh_gpu_leaf": 3}, 99, 99),
        (TWO_STAGES | {"eigh_gpu_run_groups": 2, "eigh_gpu_look_ahead_min_n": 0}, 66, 75),
    ],
)
def test_blocks_that_share_a_matrix(dtype, tuning, m, n):
    a = mixture(m, n, dtype)[:: -15 if is_slow("cuda") else 1]
    with pumice.tuning(**tuning):
        check_svd(a, *pumice.svd(a, device="cuda"))


@pytest.mark.parametrize("shape", [(2, 9, 5), (2, 5, 9)])
@pytest.mark.parametrize("full", [False, True])
def test_one_side_or_none(solver, dtype, shape, full):
    a = gaussian(dtype, *shape)
    u, s, no_vh = pumice.svd(a, full, compute="u", device=solver)
    no_u, _, vh = pumice.svd(a, full, compute="vh", device=solver)
    assert no_u is no_vh is None
    check_svd(a, u, s, vh)
    np.testing.assert_allclose(pumice.svdvals(a, device=solver), s, atol=20 * np.finfo(dtype).eps * s.max())


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "blocks"), [((2, 700, 5), 1), ((1, 1500, 40), 2), ((1, 3, 600), 1), ((1, 1100, 80), 1)]
)
def test_tall_matrices_in_slabs(shape, blocks):
    a = gaussian(np.complex64, *shape)
    a[..., 1] = a[..., 0]
    with pumice.tuning(gpu_resident_blocks=blocks):
        check_svd(a, *pumice.svd(a, False, device="cuda"))
        with pytest.raises(RuntimeError, match="only the thin"):
            pumice.svd(a, device="cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("compute", ["both", "vh"])
def test_slabs_by_choice(compute):
    a = gaussian(np.float32, 1203, 5)
    with pumice.tuning(svd_gpu_slab_rows=30):
        _, s, vh = pumice.svd(a, False, compute=compute, device="cuda")
        check_svd(a, pumice.svd(a, False, compute="u", device="cuda").U, s, vh)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bidiagonal_matrices_of_awkward_entries(solver, dtype):
    """Zeros on the diagonal, rounding errors and ties, wherever a sweep or a tear may meet them."""
    rng, eps, n = np.random.default_rng(2), np.finfo(dtype).eps, 7
    entries = rng.choice([0, 1, -1, 1 + eps, eps, eps**0.5, eps**2], (2, 12 if is_slow(solver) else 2000, n, 1))
    a = (entries[0] * np.eye(n) + entries[1] * np.eye(n, k=1)).astype(dtype)
    check_svd(a, *pumice.svd(a, device=solver))


@pytest.mark.slow
@pytest.mark.parametrize("file", public_files("bidiagonal") + public_files("nonsymmetric"))
def test_public_matrices(device, file):
    b = read_dense(file)
    if len(b) > (70 if is_slow(device) else 200 if device == "cpu" else 1000):
        pytest.skip("too slow to check here")
    left, right = (
        with_values(np.ones(len(b)), b.dtype),
        hermitian.rotated(np.diag((-1.0) ** np.arange(len(b))), b.dtype),
    )
    single = (b * 2.0 ** -np.frexp(abs(b).max())[1]).astype(np.complex64 if np.iscomplexobj(b) else np.float32)
    for a in (b, left @ b @ right, single):
        check_svd(a, *pumice.svd(a, device=device))


def test_ordinary_input_is_as_accurate_as_lapack(solver, dtype):
    a = gaussian(dtype, 3, 16, 16)
    reference = map(np.array, zip(*map(scipy.linalg.svd, a), strict=True))
    assert np.all(errors(a, *pumice.svd(a, device=solver)) <= 5 * errors(a, *reference))


def test_every_layout(solver):
    a = gaussian(np.complex64, 3, 4, 7)
    expected = pumice.svd(a, device=solver)
    for form in stride_forms(a).values():
        assert all(map(np.array_equal, pumice.svd(form, device=solver), expected))


def test_squares_that_overflow(solver):
    a = (1e19 * hermitian.tridiagonal([4.0, 3, 2], np.ones(2))).astype(np.float32)
    np.testing.assert_allclose(pumice.svdvals(a, device=solver), 1e19 * (3 + np.sqrt(3) * np.array([1, 0, -1])), 1e-6)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_failure_stays_with_its_matrix(solver, dtype, poison):
    a = gaussian(dtype, 4, 5, 3)
    a[1], a[2] = 1, np.finfo(dtype).max / 2
    a[1, 0, 0] = poison
    *results, status = pumice.svd(a, device=solver, on_error="nan", return_status=True)
    assert status.tolist() == [0, pumice.Status.NOT_FINITE, pumice.Status.OVERFLOW, 0]
    assert all(np.isnan(x[1:3]).all() for x in results)
    check_svd(a[::3], *(x[::3] for x in results))
    for routine in (pumice.svdvals, pumice.pinv):
        with pytest.raises(pumice.LinAlgError, match="matrix 1 of the batch failed: the input contains NaN"):
            routine(a, device=solver)


def test_no_convergence_is_reported(device):
    with pumice.tuning(svd_max_sweeps=0):
        a = np.stack([np.eye(4), gaussian(float, 4, 4)])
        s, status = pumice.svdvals(a, device=device, on_error="nan", return_status=True)
    assert status.tolist() == [0, pumice.Status.NO_CONVERGENCE]
    assert np.isnan(s[1]).all()


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2, 0, 3), (0, 2, 3)])
def test_empty_input(device, shape):
    a = np.zeros(shape)
    assert all(map(np.array_equal, pumice.svd(a, device=device), np.linalg.svd(a)))
    assert pumice.pinv(a, device=device).shape == a.mT.shape
    x, residuals, rank, _ = pumice.lstsq(a, np.ones(shape[-2]), device=device)
    assert np.array_equal(x, np.zeros(a.mT.shape[:-1]))
    assert np.all(residuals == shape[-2])
    assert np.all(rank == 0)


@pytest.mark.parametrize(("m", "n"), [(9, 4), (4, 9), (40, 35)])
def test_least_squares_of_any_rank(device, dtype, m, n):
    a, b = gaussian(dtype, 3, m, n), gaussian(dtype, m, 2)[::-1]
    a[1], a[2] = a[1, :, :2] @ a[0, :2], 0
    x, residuals, rank, s = pumice.lstsq(a, b, device=device)
    wide, tolerance = a.astype(np.complex128), 100 * max(m, n) * np.finfo(dtype).eps
    inverse = np.linalg.pinv(wide, max(m, n) * np.finfo(dtype).eps)
    assert rank.tolist() == [min(m, n), 2, 0]
    np.testing.assert_allclose(pumice.pinv(a, device=device), inverse, atol=tolerance)
    np.testing.assert_allclose(x, inverse @ b, atol=tolerance)
    np.testing.assert_allclose(residuals, (abs(wide @ inverse @ b - b) ** 2).sum(axis=-2), atol=m * tolerance)
    np.testing.assert_allclose(s, np.linalg.svdvals(wide), atol=tolerance)


@pytest.mark.parametrize(("m", "n"), [(40, 33), (33, 40), (200, 8), (8, 200), (30, 30)])
def test_least_squares_by_lapack_agree_with_the_vectors(dtype, m, n):
    limits, a, b = np.finfo(dtype), gaussian(dtype, 7, m, n), gaussian(dtype, 7, m, 3, seed=1)
    a[1], a[2] = a[1, :, :2] @ a[0, :2], 0
    a[3] *= limits.smallest_normal
    b[3] *= np.array([limits.smallest_normal, 0, limits.smallest_normal**0.5], dtype)
    a[4, -1, -1], b[5, -1, -1] = np.nan, np.inf
    a[6], b[6] = a[3], b[6] * (limits.max / 16)
    with pumice.tuning(**LARGE):
        *found, status = pumice.lstsq(a, b, on_error="nan", return_status=True)
        x, residuals, rank, s, _ = pumice.lstsq(a[:4], np.tile(b[:4], 40), return_status=True)
    assert status.tolist() == [0, 0, 0, 0, Status.NOT_FINITE, Status.NOT_FINITE, Status.OVERFLOW]
    assert found[2].tolist() == [*rank, 0, 0, 0]
    assert all(np.isnan(found[k][4:]).all() for k in (0, 1, 3))
    tolerance = 1000 * limits.eps
    assert (abs(found[0][:4] - x[..., :3]) <= tolerance * abs(x[..., :3]).max(1, keepdims=True)).all()
    np.testing.assert_allclose(found[1][:3], residuals[:3, :3], atol=m * tolerance)
    assert (abs(found[3][:4] - s) <= tolerance * s[:, :1]).all()


def test_the_cutoff_and_bad_sides(device):
    a = np.diag([1, 1e-3, 1e-30])
    np.testing.assert_allclose(np.diag(pumice.pinv(a, 1e-2, device=device)), [1, 0, 0])
    np.testing.assert_allclose(pumice.lstsq(a, [1, 1, 1], 0, device=device).solution, [1, 1e3, 1e30])
    with pytest.raises(pumice.LinAlgError, match="NaN"):
        pumice.lstsq(a, [1, 1, np.inf], device=device)
    with pytest.raises(pumice.LinAlgError, match="overflows"):
        pumice.pinv(1e-310 * np.eye(2), device=device)
    for routine, arguments in ((pumice.pinv, (a, -1)), (pumice.lstsq, (a, [1, 1])), (pumice.svd, ([1, 2],))):
        with pytest.raises(ValueError, match="must"):
            routine(*arguments, device=device)


def test_the_shell(device, tmp_path):
    a, b = gaussian(np.complex128, 2, 3, 5), np.arange(3)
    paths = {name: tmp_path / f"{name}.npy" for name in ("a", "b", "u", "vh", "x")}
    np.save(paths["a"], a)
    np.save(paths["b"], b)
    options = ["--left", paths["u"], "--vectors", paths["vh"], "--full", "--json", "--plot", tmp_path / "s.svg"]
    report = json.loads(shell("svd", paths["a"], *options, "--device", device).stdout)
    assert report["residual"] < 1e-14
    check_svd(a, np.load(paths["u"]), np.array(report["singular_values"]), np.load(paths["vh"]))
    assert "rank 3" in shell("pinv", paths["a"], "-o", paths["x"], "--device", device).stderr
    np.testing.assert_allclose(np.load(paths["x"]), np.linalg.pinv(a), atol=1e-14)
    shell("lstsq", paths["a"], paths["b"], "-o", paths["x"], "--rcond", "1e-9", "--device", device)
    np.testing.assert_allclose(np.load(paths["x"]), np.linalg.pinv(a) @ b, atol=1e-14)
    shell("pinv", paths["a"], "--rcond", "small", status=2)
    shell("lstsq", paths["a"], paths["vh"], status=2)


@pytest.mark.parametrize("shape", [(40, 3, 3), (2, 9, 4), (2, 4, 9), (1, 40, 40), (2, 38, 45)])
def test_vectors_have_a_phase_convention(device, dtype, shape):
    a = gaussian(dtype, *shape)
    u, s, vh = pumice.svd(a, False, device=device)
    check_svd(a, u, s, vh)
    short = u if shape[1] < shape[2] else vh.swapaxes(1, 2)
    anchors = np.take_along_axis(short, np.abs(short).argmax(1)[:, None], 1)
    assert (anchors.imag == 0).all()
    assert (anchors.real > 0).all()
    close = {"rtol": 0, "atol": 2000 * np.finfo(dtype).eps}
    np.testing.assert_allclose(pumice.svd(a, False, compute="u", device="cpu").U, u, **close)
    np.testing.assert_allclose(pumice.svd(a, False, compute="vh", device=device).Vh, vh, **close)
