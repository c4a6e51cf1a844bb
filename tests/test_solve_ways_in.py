"""Solves and factorisations from the shell, from C, and with other frameworks' arrays."""

import json

import numpy as np
import pytest

import pumice
from support import capturing, needs_card, run_program, shell
from systems import assert_solves, definite, gaussian, wilkinson


@pytest.fixture
def files(tmp_path):
    def save(*arrays):
        for k, array in enumerate(arrays):
            np.save(tmp_path / f"{k}.npy", array)
        return [tmp_path / f"{k}.npy" for k in range(len(arrays))]

    return save


def test_c_api(device):
    done = run_program("test_solve_api", device)
    assert done.returncode == 0, done.stderr


def test_solve_prints_the_solution(files, device):
    a, b = gaussian(np.float64, 40, 40), gaussian(np.float32, 40)
    done = shell("solve", *files(a, b), "--device", device, "--precision", "fp32")
    assert_solves(a, np.loadtxt(done.stdout.splitlines())[:, None], b[:, None])
    assert "precision fp32" in done.stderr


def test_solve_spreads_one_matrix_over_a_batch(files, tmp_path):
    a, b = definite(np.complex128, 1, 5)[0], gaussian(np.float64, 2, 3, 5, 2)
    report = json.loads(
        shell("solve", *files(a, b), "--assume", "pos", "--trans", "T", "--json", "-o", tmp_path / "x.npy").stdout
    )
    assert_solves(a.T, np.load(tmp_path / "x.npy"), b)
    assert (report["batch"], report["precision"], report["iterations"]) == (6, "full", 0)
    assert 0 < report["residual"] < 1e-15


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["cholesky", "--upper"], lambda a: pumice.cholesky(a, upper=True)),
        (["inv"], pumice.inv),
        (["qr"], lambda a: pumice.qr(a).R),
        (["cond"], pumice.cond_estimate),
        (["slogdet"], lambda a: list(pumice.slogdet(a))),
        (["convert", "--to", "fp16"], lambda a: a.astype(np.float16)),
    ],
)
def test_commands_print_what_python_returns(files, command, expected):
    a = definite(np.float64, 1, 4)[0]
    assert np.array_equal(np.loadtxt(shell(*command, *files(a), "--device", "cpu").stdout.splitlines()), expected(a))


@pytest.mark.parametrize("n", [4, 40])
def test_lu(files, tmp_path, device, dtype, n):
    a = definite(dtype, 3, n)[:, ::-1] * (10.0 ** (np.arange(n) % 7)).astype(dtype)[:, None]
    a[1] = 0
    shell("lu", *files(a), "--left", tmp_path / "l.npy", "-o", tmp_path / "u.npy", "--device", device, status=1)
    lower, upper = np.load(tmp_path / "l.npy"), np.load(tmp_path / "u.npy")
    assert np.isnan([lower[1], upper[1]]).all()
    for x, y, member in zip(lower[::2], upper[::2], a[::2], strict=True):
        assert np.array_equal(y, np.triu(y))
        assert sorted(np.argmax(x == 1, 0)) == list(range(n))
        assert (np.abs(x @ y - member).max(1) <= 20 * n * np.finfo(dtype).eps * np.abs(member).max(1)).all()


def test_tri_inv_and_matmul(files, tmp_path):
    a = np.tril(definite(np.float64, 2, 4))
    shell("tri_inv", *files(a), "-o", tmp_path / "x.npy")
    shell("matmul", *files(a), tmp_path / "x.npy", "-o", tmp_path / "product.npy")
    assert np.allclose(np.load(tmp_path / "product.npy"), np.eye(4))


def test_bad_input_is_named(files):
    singular, wide, indefinite, general = files(np.ones((3, 3)), np.ones((2, 3)), np.diag([1.0, -1, 1]), np.tri(3))
    for arguments, status, text in [
        (["solve", singular, singular], 1, "singular"),
        (["solve", singular, wide], 2, "must have 3 rows"),
        (["solve", general, singular, "--assume", "pos"], 2, "not Hermitian"),
        (["cholesky", indefinite], 1, "minor of order 2"),
        (["tri_inv", general, "--upper"], 2, "not upper triangular"),
        (["convert", general], 2, "needs --to"),
    ]:
        assert text in shell(*arguments, status=status).stderr


@pytest.mark.parametrize(
    "framework", ["jax", "torch", pytest.param("torch on a card", marks=[needs_card, pytest.mark.gpu])]
)
@pytest.mark.frameworks
def test_results_stay_in_their_framework(framework):
    module = pytest.importorskip("jax.numpy" if framework == "jax" else "torch")
    place = {"device": "cuda"} if "card" in framework else {}
    a, b = gaussian(np.float32, 2, 40, 40), gaussian(np.float32, 3, 1, 40, 2)
    given = module.asarray(a, **place), module.asarray(b, **place)
    x, info = pumice.lu_solve(pumice.lu_factor(given[0], precision="fp16"), given[1], return_info=True)
    product = pumice.matmul(pumice.convert(given[0], "bf16"), pumice.convert(x, module.bfloat16), out_dtype="float32")
    assert type(x) is type(product) is type(pumice.slogdet(given[0]).sign) is type(given[0])
    assert_solves(a, np.float32(x.tolist()), np.broadcast_to(b, (3, 2, 40, 2)))
    assert info.backward_error.shape == (3, 2)
    assert abs(np.array(product.tolist()) - b).max() < 0.2 * abs(np.array(x.tolist())).max()


@needs_card
@pytest.mark.gpu
@pytest.mark.parametrize("n", [8, 200, 1100])
def test_a_graph_captures_a_solve(n):
    torch = pytest.importorskip("torch")
    a, b = torch.eye(n, dtype=torch.float64, device="cuda"), torch.ones((n, 1), dtype=torch.float64, device="cuda")
    pumice.solve(a, b)
    graph = torch.cuda.CUDAGraph()
    with capturing(torch, graph):
        x = pumice.solve(a, b, precision="fp16")
    given = wilkinson(np.float64, n) if n < 1000 else gaussian(np.float64, n, n)
    a.copy_(torch.from_numpy(given))
    graph.replay()
    assert_solves(given, x.cpu().numpy(), np.ones((n, 1)))


@needs_card
@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["full", "fp16"])
def test_a_large_growth_matrix(precision):
    a, b = wilkinson(np.float64, 1500), gaussian(np.float64, 1500, 1)
    assert_solves(a, pumice.solve(a, b, precision=precision, device="cuda"), b, units=0.1)
