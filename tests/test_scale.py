"""Operators whose rows are spread over ranks, and probes that are spread over Dask's workers."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

import pumice
from pumice._runtime import bundled_blas
from sparse_families import laplacian, random_sparse, with_spectrum
from support import BUILD, ROOT, is_slow

unconverged = pytest.mark.filterwarnings("ignore::pumice.ConvergenceWarning")


class Rank:
    """What pumice uses of an mpi4py communicator, among threads. A call that some rank misses breaks the barrier."""

    def __init__(self, rank, ends, board, barrier):
        self.rank, self.own, self.board, self.barrier = rank, slice(*ends[rank : rank + 2]), board, barrier

    def allgather(self, value):
        self.board[self.rank] = value
        self.barrier.wait()
        values = list(self.board)
        self.barrier.wait()
        return values

    def allreduce(self, value):
        return sum(self.allgather(value))

    def product(self, a):
        return lambda x: a[self.own] @ np.concatenate(self.allgather(x))

    def operator(self, a, b=None, **options):
        shape, adjoint = (self.own.stop - self.own.start,) * 2, self.product(a.conj().T)
        b = b if b is None else self.product(b)
        return pumice.Operator(self.product(a), b, shape=shape, dtype=a.dtype, adjoint=adjoint, comm=self, **options)


def on_ranks(ends, work):
    count = len(ends) - 1
    board, barrier = [None] * count, threading.Barrier(count, timeout=60)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda rank: work(Rank(rank, ends, board, barrier)), range(count)))


def as_callable(a, b=None, **options):
    return pumice.Operator(
        lambda x: a @ x, b, shape=a.shape, dtype=a.dtype, adjoint=lambda x: a.conj().T @ x, **options
    )


@unconverged
@pytest.mark.parametrize(
    "options",
    [
        {"method": "slq", "samples": 6, "depth": 5},
        {"method": "slq", "samples": 4, "depth": 3, "gram": True, "reorthogonalize": True},
        {"method": "hutchinson", "samples": 4, "depth": 6},
        {"method": "exact"},
    ],
    ids=["slq", "gram", "hutchinson", "exact"],
)
def test_spread_sums_have_the_same_probes(options, dtype, device):
    a = laplacian(5, 4, dtype=dtype)[0]
    b = sp.diags_array(np.linspace(1, 2, 20), format="csr").astype(dtype)

    def sums(op, weight):
        weights = {} if options["method"] == "slq" else {"C": weight, "D": weight}
        return pumice.traceinv(op, t=1, **weights, **options)

    wanted = sums(as_callable(a, b, device=device), b)
    found = on_ranks([0, 1, 13, 20], lambda comm: sums(comm.operator(a, b, device=device), comm.product(b)))
    assert found[0] == found[1] == found[2]
    assert found[0].value == pytest.approx(wanted.value, rel=200 * float(np.finfo(dtype).eps))


def test_spread_sums_adapt_and_deflate():
    w = 100 * 0.3 ** np.arange(40) + 1
    a, options = with_spectrum(w), {"method": "slq", "rtol": 1e-3}
    wanted = pumice.logdet(as_callable(a), **options)
    for found in on_ranks([0, 3, 40], lambda comm: pumice.logdet(comm.operator(a), **options)):
        assert (found.samples, found.deflated, found.converged) == (wanted.samples, wanted.deflated, True)
        assert found.deflated > 0
        assert abs(found.value - np.log(w).sum()) <= found.error


@pytest.mark.parametrize("solver", [pumice.cg, pumice.gmres])
def test_spread_solves(solver, dtype, device):
    a = laplacian(5, 4, dtype=dtype)[0]
    a = (a + sp.triu(a) / 4).astype(dtype) if solver is pumice.gmres else a
    b = random_sparse(20, 2, dtype, 1).toarray() * np.logspace(0, -9, 20, dtype=np.finfo(dtype).dtype)[:, None]

    def solve(comm):
        op, block = comm.operator(a, device=device), a[comm.own, comm.own]
        choices = [None, pumice.parilut(block), np.linalg.inv(block.toarray())]
        return [solver(op, b[comm.own], M=m) for m in (choices[1:2] if is_slow(device) else choices)]

    for parts in zip(*on_ranks([0, 2, 11, 20], solve), strict=True):
        x, info = np.concatenate([x for x, _ in parts]), parts[0][1]
        assert info == parts[1][1] == parts[2][1]
        assert info.converged
        residuals = np.linalg.norm(b - a.astype(complex) @ x, axis=0) / np.linalg.norm(b, axis=0)
        assert residuals.max() == pytest.approx(info.residual, abs=20 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("k", [2, 9], ids=["iterated", "dense"])
@pytest.mark.parametrize("is_pencil", [False, True])
def test_spread_eigenpairs(k, is_pencil, device):
    a = sp.csr_array(laplacian(7, 6, dtype=complex)[0] + sp.diags_array(np.linspace(0, 1, 42)))
    b = sp.diags_array(np.linspace(1, 2, 42), format="csr") if is_pencil else None
    w, v = pumice.eigsh(a, k, B=b)

    def solve(comm):
        m = pumice.parict(a[comm.own, comm.own]) if is_pencil else None
        return pumice.eigsh(comm.operator(a, device=device), k, B=b if b is None else comm.product(b), M=m)

    parts = on_ranks([0, 5, 23, 42], solve)
    assert all((part[0] == parts[0][0]).all() for part in parts)
    assert parts[0][0] == pytest.approx(w, rel=1e-10)
    assert np.concatenate([part[1] for part in parts]) == pytest.approx(v, abs=1e-6)


def test_a_fault_on_one_rank_is_an_error_on_all():
    a = laplacian(6)[0]

    def attempts(comm):
        op, is_faulty = comm.operator(a), comm.rank == 1
        with pytest.raises(pumice.LinAlgError, match="NaN"):
            pumice.cg(op, np.full(3, np.nan if is_faulty else 1))
        with pytest.raises(ValueError, match="triangular" if is_faulty else "another of"):
            pumice.cg(op, np.ones(3), M=a[:3, :3] if is_faulty else sp.eye_array(3))
        with pytest.raises(ValueError, match="spread over processes like"):
            pumice.eigsh(op, 1, B=pumice.Operator(np.eye(3)))
        with pytest.raises(ValueError, match="square callbacks" if is_faulty else "another of"):
            pumice.Operator(np.eye(3) if is_faulty else np.negative, shape=(3, 3), dtype=float, comm=comm)

    on_ranks([0, 3, 6], attempts)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs MPI")
@pytest.mark.skipif(os.geteuid() == 0 and bool(shutil.which("ompi_info")), reason="Open MPI refuses to run as root")
def test_the_example_under_mpirun(tmp_path):
    program, (a, w) = tmp_path / "mpi_laplacian", laplacian(18, 18)
    flags = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lpumice", "-Wall", "-Werror"]
    subprocess.run(["mpicc", ROOT / "examples" / "mpi_laplacian.c", "-o", program, *flags], check=True)
    settings = {
        "PUMICE_BLAS": bundled_blas() or "",
        "PUMICE_NUM_THREADS": "1",
        "HYDRA_IFACE": "lo",
        "UCX_TLS": "self,sm",
    }
    estimates = []
    for ranks in ("1", "2"):
        command = ["mpirun", "-n", ranks, program, "18"]
        text = subprocess.check_output(command, env=os.environ | settings, text=True, timeout=120)
        found = {name: np.array(rest, float) for name, *rest in map(str.split, text.replace("+-", "").splitlines())}
        assert abs(found["logdet"][0] - np.log(w).sum()) <= found["logdet"][1]
        assert found["cg"] == pytest.approx(np.linalg.inv(a.toarray()).sum()) == found["gmres"]
        assert found["eigsh"] == pytest.approx(w[:3])
        estimates.append(found["logdet"][0])
    assert estimates[0] == pytest.approx(estimates[1], rel=1e-12)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=3, threads_per_worker=1, **places) as cluster, cluster.get_client() as made:
        yield made


def fatal_once(function, folder):
    """The second worker to call it kills its own process, in the middle of a task."""
    caller = os.getpid()

    def call(x):
        if os.getpid() != caller and not (mark := folder / str(os.getpid())).exists():
            mark.touch()
            if len(list(folder.iterdir())) > 1:
                try:
                    (folder / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return function(x)
                os.kill(os.getpid(), 9)
        return function(x)

    return call


@pytest.mark.slow
def test_a_chunked_batch_survives_a_worker(client, tmp_path):
    a = np.random.default_rng(0).standard_normal((6000, 6, 6))
    chunked = pytest.importorskip("dask.array").from_array(a, (200, 6, 6))
    found = pumice.eigvals(chunked).map_blocks(fatal_once(np.copy, tmp_path))
    assert np.array_equal(client.compute(found).result(), pumice.eigvals(a))
    assert (tmp_path / "killed").exists()


@pytest.mark.slow
@unconverged
def test_workers_give_the_same_bits_and_one_may_die(client, tmp_path):
    a, kernel = laplacian(6, 5)[0], with_spectrum(100 * 0.3 ** np.arange(24))
    for call, matrix, options in [
        (pumice.logdet, a, {"rtol": 1e-3, "t": [0, 1]}),
        (pumice.traceinv, a, {"samples": 70, "C": a @ a, "method": "hutchinson"}),
        (pumice.density, a, {"samples": 40, "points": [1, 2, 3], "gram": True}),
        (pumice.traceinv, kernel, {"rtol": 1e-3, "t": 1}),
    ]:
        alone, shared = (call(matrix, client=c, **{"method": "slq"} | options) for c in (None, client))
        np.testing.assert_equal(tuple(shared), tuple(alone))
        assert shared.samples >= 32
    assert shared.deflated > 0

    logarithm = fatal_once(np.log, tmp_path)
    alone, shared = (pumice.trace_function(a, logarithm, samples=1000, client=c) for c in (None, client))
    assert (tmp_path / "killed").exists()
    assert shared == alone


def test_no_engine_is_imported():
    code = "import sys, pumice; pumice.logdet([[2.0]]); assert not {'dask', 'distributed', 'mpi4py'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
