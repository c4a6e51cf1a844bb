"""Incomplete factors, gmres, cg and eigsh."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.optimize
import scipy.sparse as sp

import pumice
from sparse_families import convection_diffusion, laplacian, random_sparse, with_spectrum
from support import is_slow, needs_card, public_files, read_dense, run_program, shell


def eps(dtype):
    return float(np.finfo(dtype).eps)


def relative_residual(a, x, b):
    return np.max(np.linalg.norm(b - a.astype(complex) @ x, axis=0) / np.linalg.norm(b, axis=0))


def sequential_ilut(a, threshold):
    """Right-looking, dropping by the entries of the matrix scaled to a unit diagonal."""
    f, root = a.toarray(), np.sqrt(abs(a.diagonal()))
    for k in range(len(f) - 1):
        for line in (f[k, k + 1 :], f[k + 1 :, k]):
            line[abs(line) < threshold * root[k] * root[k + 1 :]] = 0
        f[k + 1 :, k] /= f[k, k]
        rows, columns = (k + 1 + np.flatnonzero(line) for line in (f[k + 1 :, k], f[k, k + 1 :]))
        f[np.ix_(rows, columns)] -= np.outer(f[rows, k], f[k, columns])
    return sp.csr_array(np.tril(f, -1) + np.eye(len(f))), sp.csr_array(np.triu(f))


def test_enough_fill_gives_the_exact_factors(dtype, device):
    a = random_sparse(14, 14, dtype) + 8 * sp.eye_array(14, dtype=dtype)
    lower, upper = pumice.parilut(a, fill=100, sweeps=8, device=device)
    assert (sp.triu(lower) != sp.eye_array(14)).nnz == sp.tril(upper, -1).nnz == 0
    assert abs(lower @ upper - a).max() <= 20 * eps(dtype) * abs(a).max()
    a = laplacian(4, 3, dtype=dtype)[0]
    lower = pumice.parict(a, fill=100, sweeps=8, device=device)
    assert (lower.dtype, lower.has_canonical_format) == (dtype, True)
    assert abs(lower - np.linalg.cholesky(a.toarray())).max() <= 20 * eps(dtype)


@pytest.mark.parametrize("fill", [0.1, 1, 2.5])
def test_the_budget_is_kept_and_used(fill, device):
    a, n = laplacian(12, 12)[0], 144
    with pumice.tuning(select_samples=64):
        (lower, upper), again = (pumice.parilut(a, fill=fill, device=device) for _ in range(2))
        cholesky = pumice.parict(a, fill=fill, device=device)
    assert (lower != again[0]).nnz == (upper != again[1]).nnz == 0
    assert 0.9 * fill * a.nnz <= lower.nnz + upper.nnz - n <= max(fill * a.nnz, n)
    assert 0.9 * fill * sp.tril(a).nnz <= cholesky.nnz <= max(fill * sp.tril(a).nnz, n)


@pytest.mark.parametrize(("wind", "anisotropy"), [(0, 1), (0, 1e-2), (2, 1), (20, 0.1)])
def test_as_few_iterations_as_a_sequential_threshold_ilu(wind, anisotropy, device):
    a, b = convection_diffusion(32, wind, anisotropy), np.ones(1024)
    reference = sequential_ilut(a, 5e-3)
    ours = pumice.parilut(a, fill=(reference[0].nnz + reference[1].nnz - 1024) / a.nnz, device=device)
    counts = [pumice.gmres(a, b, M=m)[1].iterations for m in (ours, reference)]
    assert counts[0] <= 1.2 * counts[1]


def test_absent_and_zero_diagonals(device):
    a = sp.csr_array(np.array([[2.0, 1, 0], [1, 0, 1], [0, 1, 2]]))
    assert pumice.parilut(a, fill=1.2, device=device)[1].diagonal().tolist() == [2, -0.5, 4]
    swap = sp.csr_array(np.eye(4)[::-1])
    *factors, shift = pumice.parilut(swap, permute=False, return_shift=True, device=device)
    assert shift > 0
    assert pumice.gmres(swap, np.arange(4.0), M=factors, device=device)[0] == pytest.approx([3, 2, 1, 0], abs=1e-7)
    for words, call in [
        ("row 0", lambda: pumice.parilut(swap, permute=False, shift=False, device=device)),
        ("row 1.*is zero", lambda: pumice.parilut(sp.diags_array([1.0, 0, 1]), device=device)),
        ("row 2.*not positive", lambda: pumice.parict(sp.diags_array([1.0, 1, -1]), device=device)),
    ]:
        with pytest.raises(pumice.LinAlgError, match=words):
            call()


@pytest.mark.parametrize("sweeps", ["exact", 3])
def test_rows_are_permuted_after_a_breakdown(sweeps, dtype, device):
    rng = np.random.default_rng(0)
    a = random_sparse(14, 14, dtype, 0.1) + 8 * sp.eye_array(14, dtype=dtype)
    a = sp.csr_array(a)[np.roll(np.arange(14), 5)]
    lower, upper, shift = pumice.parilut(a, fill=100, sweeps=8, return_shift=True, device=device)
    assert shift == 0
    assert abs(lower @ upper - a).max() <= 20 * eps(dtype) * abs(a).max()
    assert (
        pumice.gmres(a, rng.random((14, 2), np.float32), M=(lower, upper), sweeps=sweeps, device=device)[1].iterations
        <= 3
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_permutation_has_the_largest_product(seed):
    rng = np.random.default_rng(seed)
    a = (rng.random((60, 60)) < 0.1) + np.eye(60)[rng.permutation(60)] > 0
    a = a * 10 ** rng.uniform(-3, 3, a.shape)
    a[0] = np.roll(a[0], a[0].argmin() * -1) + np.r_[0, np.full(59, 1e-3)]
    lower = pumice.parilut(sp.csr_array(a))[0]
    with np.errstate(divide="ignore"):
        logs = np.log(a)
    best = logs[scipy.optimize.linear_sum_assignment(logs, maximize=True)].sum()
    assert logs[range(60), lower.indices[lower.indptr[1:] - 1]].sum() == pytest.approx(best)


@pytest.mark.slow
@pytest.mark.parametrize("path", public_files("nonsymmetric", "*west*"))
def test_public_matrices_with_empty_diagonals(path, device):
    a = sp.csr_array(read_dense(path))
    assert pumice.gmres(a, a @ np.ones(a.shape[0]), M=pumice.parilut(a, fill=3, device=device))[1].iterations <= 40


@pytest.mark.filterwarnings("ignore::pumice.ConvergenceWarning")
def test_an_unstable_preconditioner_does_no_harm():
    a, lower = laplacian(60)[0], sp.diags_array([-3.0, 1], offsets=[-1, 0], shape=(60, 60))
    assert pumice.gmres(a, np.ones(60), M=(lower, lower.T))[1].residual <= 1


def test_a_dense_row_and_column():
    n = 20_000
    a = sp.eye_array(n, format="lil") * 4
    a[0, :], a[:, 0] = 1e-2, 1e-2
    a[0, 0] = 4
    factors = pumice.parilut(a)
    assert pumice.gmres(a, np.ones(n), M=factors)[1].iterations <= 4


@pytest.mark.parametrize("sweeps", ["auto", "exact", 2])
@pytest.mark.parametrize("solver", ["gmres", "cg"])
def test_preconditioned_solves(solver, sweeps, dtype, device):
    a = laplacian(8, 7, dtype=dtype)[0]
    a = (a + sp.triu(a) / 4).astype(dtype) if solver == "gmres" else a
    m = (pumice.parilut if solver == "gmres" else pumice.parict)(a, device=device)
    b = random_sparse(56, 3, dtype, 1).toarray()
    (x, info), (_, plain) = (getattr(pumice, solver)(a, b, M=k, sweeps=sweeps, device=device) for k in (m, None))
    assert (x.dtype, info.converged, plain.converged) == (dtype, True, True)
    assert relative_residual(a, x, b) == pytest.approx(info.residual, abs=20 * eps(dtype))
    assert info.residual <= (1e-5 if eps(dtype) > 1e-8 else 1e-8)
    assert info.iterations < 0.7 * plain.iterations


@pytest.mark.parametrize("solver", [pumice.gmres, pumice.cg])
def test_ways_to_call_a_solver(solver, device):
    a, b = laplacian(12)[0], np.arange(12.0)
    wanted, inverse = np.linalg.solve(a.toarray() + np.eye(12), b), np.linalg.inv(a.toarray() + np.eye(12))
    for matrix, options, most in [
        (pumice.Operator(a, 2 * np.eye(12), device=device), {"t": 0.5}, 12),
        (lambda x: a @ x, {"t": 1, "M": lambda r: inverse @ r}, 1),
        (a.toarray(), {"t": 1, "M": inverse}, 1),
        (a, {"t": 1, "x0": wanted}, 0),
    ]:
        x, info = solver(matrix, b, device=device, **options)
        assert x == pytest.approx(wanted)
        assert info.iterations <= most
    assert solver(a, 1j * b, t=1, device=device)[0] == pytest.approx(1j * wanted)
    assert solver(a, 0 * b, x0=b, device=device)[1] == (0, 0, True)
    assert solver(sp.eye_array(12), b, device=device)[0] == pytest.approx(b)
    assert solver(a, np.zeros((12, 0)), device=device)[0].shape == (12, 0)
    scales = np.logspace(-100, 100, 3 if is_slow(device) else 35)
    for size in (1e-200, 1e200):
        m = pumice.parilut(size * (a + sp.eye_array(12)), device=device)
        x = solver(size * a, np.outer(b, scales), t=size, M=m, device=device)[0]
        assert x * size / scales == pytest.approx(np.outer(wanted, scales**0))


@pytest.mark.parametrize("solver", [pumice.gmres, pumice.cg])
def test_converged_means_the_true_residual(solver):
    a, b = laplacian(30, 30, dtype=np.float32)[0], np.ones(900, np.float32)
    for options in ({"rtol": 1e-9}, {"maxiter": 3}):
        with pytest.warns(pumice.ConvergenceWarning):
            x, info = solver(a, b, **options)
        assert not info.converged
        assert info.iterations <= options.get("maxiter", 2000)
        assert relative_residual(a, x, b) == pytest.approx(info.residual, rel=0.5)


def test_bad_input_is_refused(device):
    a, b = laplacian(40)[0], np.ones(40)
    for error, words, function, arguments, options in [
        (pumice.LinAlgError, "not positive definite", pumice.cg, (a, b), {"t": -1}),
        (pumice.LinAlgError, "preconditioner", pumice.cg, (a, b), {"M": lambda r: -r}),
        (pumice.LinAlgError, "NaN", pumice.gmres, (a, b * np.nan), {}),
        (pumice.LinAlgError, "overflows", pumice.cg, (a * 1e-300, b * 1e300), {}),
        (ValueError, "gmres", pumice.cg, (sp.triu(a), b), {}),
        (ValueError, "40 rows", pumice.gmres, (a, b[1:]), {}),
        (ValueError, "triangular", pumice.gmres, (a, b), {"M": (a, a)}),
        (ValueError, "symmetric", pumice.parict, (sp.triu(a),), {}),
        (ValueError, "fill", pumice.parilut, (a,), {"fill": 0}),
        (TypeError, "sparse", pumice.parilut, (a.toarray(),), {}),
        (ValueError, "symmetric", pumice.eigsh, (sp.triu(a), 1), {}),
        (ValueError, "k must", pumice.eigsh, (a, 41), {}),
        (pumice.LinAlgError, "B is not positive", pumice.eigsh, (a, 1), {"B": -a}),
        (pumice.LinAlgError, "did not converge", pumice.eigsh, (laplacian(60)[0], 1), {"maxiter": 1, "M": np.eye(60)}),
    ]:
        with pytest.raises(error, match=words):
            function(*arguments, device=device, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pumice.ConvergenceWarning")
@pytest.mark.parametrize("path", public_files("sparse"))
def test_public_matrices(path):
    a = sp.csr_array(read_dense(path))
    is_hermitian, b = (a != a.conj().T).nnz == 0, a @ np.ones(a.shape[0])
    m = pumice.parict(a) if is_hermitian else pumice.parilut(a)
    assert all(np.isfinite(factor.data).all() for factor in ([m] if is_hermitian else m))
    x, info = (pumice.cg if is_hermitian else pumice.gmres)(a, b, M=m, maxiter=1500)
    assert relative_residual(a, x, b) == pytest.approx(info.residual, rel=1e-3, abs=1e-13)
    assert info.converged or path.name == "nnc1374.mtx"  # a third of its diagonal is zero


def assert_pairs(a, b, w, v, wanted, tol):
    bv, size = v if b is None else b @ v, abs(wanted).max()
    noise = 100 * eps(v.dtype) * float(abs(a).sum(axis=1).max())
    assert w == pytest.approx(wanted, abs=tol * size + noise)
    assert np.linalg.norm(a @ v - bv * w, axis=0).max() <= (tol * size + noise) * np.linalg.norm(bv, axis=0).max()
    assert abs(v.conj().T @ bv - np.eye(len(w))).max() <= 20 * len(v) * eps(v.dtype)
    first = v[(abs(v) >= (1 - np.sqrt(eps(v.dtype))) * abs(v).max(axis=0)).argmax(axis=0), range(len(w))]
    assert (first == abs(first)).all()


@pytest.mark.parametrize("which", ["smallest", "largest"])
def test_every_copy_of_a_repeated_eigenvalue(which, dtype, device):
    (a, values), k = (laplacian(4, 4, 3, dtype=dtype), 4) if is_slow(device) else (laplacian(7, 7, 7, dtype=dtype), 17)
    w, v = pumice.eigsh(a, k, which=which, device=device)
    assert (w.dtype, v.dtype) == (np.finfo(dtype).dtype, dtype)
    assert_pairs(a, None, w, v, values[:k] if which == "smallest" else values[-k:], 1e-5 if eps(dtype) > 1e-8 else 1e-8)


def test_a_pencil_with_a_preconditioner(dtype, device):
    a = laplacian(*((7, 6) if is_slow(device) else (15, 14)), dtype=dtype)[0]
    b = (3 * sp.eye_array(a.shape[0]) - a / 4).astype(dtype)
    wanted, tol = (
        scipy.linalg.eigvalsh(a.toarray().astype(complex), b.toarray().astype(complex))[:3],
        np.sqrt(eps(dtype)) / 2,
    )
    w, v, info = pumice.eigsh(a, 3, B=b, M=pumice.parict(a), tol=tol, return_info=True, device=device)
    assert_pairs(a, b, w, v, wanted, tol)
    assert info.converged
    assert 0 < info.iterations <= 30


def test_the_filter_does_not_overflow_on_an_outlier():
    values = np.r_[np.linspace(1, 1.1, 30_000), 50, 100].astype(np.float32)
    a = sp.diags_array(values).tocsr()
    assert_pairs(a, None, *pumice.eigsh(a, 2, which="largest"), np.array([50, 100]), 1e-5)


def test_warm_starts():
    a, values = laplacian(20, 19)
    every = np.linalg.eigh(a.toarray())[1]
    cold = pumice.eigsh(a, 5, M=lambda r: r, return_info=True)[2]
    assert pumice.eigsh(a, 5, M=lambda r: r, v0=every[:, :8], return_info=True)[2].iterations < cold.iterations / 10
    nearly_dependent = every[:, :1] + 1e-14 * every[:, 1:6]
    for start in (every[:, 3:8], nearly_dependent, np.zeros((380, 5)), every[:, 7]):
        assert_pairs(a, None, *pumice.eigsh(a, 5, v0=start), values[:5], 1e-8)


def test_degenerate_spectra(device):
    cases = [np.ones(100), np.zeros(60), np.r_[np.zeros(57), 1, 2, 3], np.arange(7.0)]
    for values in cases if is_slow(device) else [*cases, np.repeat([-1.0, 2, 5], 40), np.logspace(-6, 0, 80)]:
        for a in (sp.diags_array(values).tocsr(), with_spectrum(values)):
            assert_pairs(a, None, *pumice.eigsh(a, 6, which="largest", device=device), values[-6:], 1e-8)
    assert pumice.eigsh(np.eye(3), 0, device=device)[1].shape == (3, 0)


@pytest.mark.slow
@pytest.mark.parametrize("path", public_files("pencils", "*_H.mtx*"))
def test_public_pencils(path):
    a, b = (read_dense(file) for file in (path, path.with_name(path.name.replace("_H.", "_S."))))
    a, b = ((x + x.conj().T) / 2 for x in (a, b))
    w, v = pumice.eigsh(a, 4, B=b, M=np.linalg.inv(b))
    assert_pairs(a, b, w, v, scipy.linalg.eigvalsh(a, b)[:4], 1e-8)


def test_from_c(device):
    done = run_program("test_krylov_api", device)
    assert done.returncode == 0, done.stderr


def test_results_have_names():
    a, b = laplacian(5, 4)[0], np.ones(20)
    factors, solved = pumice.parilut(a, fill=9, sweeps=9), pumice.cg(a, b)
    assert (factors.L @ factors.U).toarray() == pytest.approx(a.toarray())
    assert pumice.parilut(a, return_shift=True).shift == pumice.parict(a, return_shift=True).shift == 0
    assert pumice.Operator(a) @ solved.x == pytest.approx(b)
    assert solved.info.converged
    assert pumice.eigsh(a, 2, return_info=True).info.converged


def test_the_wrong_kind_of_matrix_is_named():
    a = laplacian(5, 4)[0]
    with pytest.raises(TypeError, match=r"dense array .* not csr_.*toarray"):
        pumice.eigh(a)
    with pytest.raises(TypeError, match=r"dense array .* not Operator"):
        pumice.svd(pumice.Operator(a))
    with pytest.raises(ValueError, match="b must be 20 x 20, not 3 x 3"):
        pumice.eigh(a.toarray(), np.eye(3))


def test_shell(tmp_path, device):
    (a, values), b = laplacian(5, 4), np.arange(20.0)
    matrix, sides, lower, upper, vectors = (tmp_path / name for name in ("a.mtx", "b.npy", "l.mtx", "u.mtx", "v.npy"))
    scipy.io.mmwrite(matrix, a)
    np.save(sides, b)

    def printed(*arguments):
        return np.array(shell(*arguments, "--device", device).stdout.split(), float)

    printed("ilu", matrix, "--fill", 9, "--sweeps", 9, "-o", lower, "--upper", upper)
    assert read_dense(lower) @ read_dense(upper) == pytest.approx(a.toarray())
    assert printed("ilu", matrix, "--cholesky")[0] == 2
    for solver in ("gmres", "cg"):
        assert a @ printed(solver, matrix, sides, "--fill", 1) == pytest.approx(b, abs=1e-6)
    assert printed("eigsh", matrix, "-k", 3, "--vectors", vectors) == pytest.approx(values[:3])
    assert a @ np.load(vectors) == pytest.approx(np.load(vectors) * values[:3])
    assert "not reached" in shell("cg", matrix, sides, "--max-iterations", 1, status=1).stderr


@pytest.mark.gpu
@needs_card
@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_a_million_rows_on_the_card(framework):
    module, a = pytest.importorskip(framework), convection_diffusion(1024)
    if framework == "torch":
        given = module.sparse_csr_tensor(*map(module.from_numpy, (a.indptr, a.indices, a.data)), a.shape).cuda()
        b = module.ones(2**20, dtype=module.float64, device="cuda")
    else:
        given, b = pytest.importorskip("cupyx.scipy.sparse").csr_matrix(a), module.ones(2**20)
    x, info = pumice.gmres(given, b, M=pumice.parilut(given), sweeps="exact" if framework == "cupy" else "auto")
    assert info.converged
    assert relative_residual(a, np.array(x.tolist()), np.ones(2**20)) <= 1e-8
