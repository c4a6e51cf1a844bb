"""Selection, preconditioned solves with their set-up, and eigsh.

An error of 20 is a wrong selection, or a residual of twice the tolerance.
"""

import json
import warnings
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as linalg

import pumice

from .cusparse import ilu0
from .harness import ERROR_BOUND, Case, Contender, Suite

TOLERANCE = 1e-8
RESTART = 40
# PRIMME's tolerance is relative to the norm, and PyTorch's to the gain on a random vector.
LAPLACIAN_NORM, TYPICAL_GAIN = 12, 6.5


def select_case(shape: str, type_name: str, device: str) -> Case:
    """The lower quartile of uniformN, sortedN, constantN or fewN: 2^N values, the last with 51 distinct ones."""
    family, xp = shape.rstrip("0123456789"), np if device == "cpu" else __import__("torch")
    n = 2 ** int(shape[len(family) :])
    x, k = xp.asarray(np.random.default_rng(0).random(n, np.finfo(type_name).dtype), device=device), n // 4
    if family == "sorted":
        x = np.sort(x) if device == "cpu" else x.sort().values
    elif family != "uniform":
        x = (x * (50 if family == "few" else 0)).round()

    def error(found: Any) -> float:
        return 0 if (x < found).sum() <= k < (x <= found).sum() else 2 * ERROR_BOUND

    if device == "cpu":
        peers = {"partition": Contender(lambda: np.partition(x, k)[k], error)}
    else:
        peers = {"topk": Contender(lambda: x.topk(k + 1, largest=False, sorted=False).values.max(), error)}
    return Case(Contender(lambda: pumice.select(x, k), error), peers)


def stencil(sides: list[int], wind: float = 0, weights: tuple[float, ...] = (1, 1, 1)) -> Any:
    a = sp.csr_array((1, 1))
    for side, weight in zip(sides, weights, strict=False):
        line = sp.diags_array([-1.0 - wind, 2.0 + wind, -1.0], offsets=[-1, 0, 1], shape=(side, side))
        a = sp.kronsum(a, weight * line, "csr")
    return sp.csr_matrix(a)


def for_device(a: Any, device: str) -> tuple[Any, Any, Any]:
    """The matrix, and the modules for its arrays and its solvers."""
    if device == "cpu":
        return a, np, linalg
    import cupy
    import cupyx.scipy.sparse.linalg

    __import__("torch").cuda.init()  # the harness waits for the card through PyTorch
    return cupyx.scipy.sparse.csr_matrix(a), cupy, cupyx.scipy.sparse.linalg


def diffusion(shape: str) -> tuple[Any, bool]:
    """windN is convection-diffusion on N² points, and layersN is anisotropic diffusion, which is symmetric."""
    side, is_symmetric = int(shape.lstrip("windlayers")), shape.startswith("layers")
    return stencil([side] * 2, weights=(1, 0.01)) if is_symmetric else stencil([side] * 2, 0.1), is_symmetric


def setup_case(shape: str, type_name: str, device: str) -> Case:
    """parilut alone. Ginkgo's wheel on PyPI has only its sequential executor, so compare on one thread."""
    a = for_device((host := diffusion(shape)[0].astype(type_name)), device)[0]

    def error(factors: Any) -> float:
        x = np.random.default_rng(0).standard_normal(host.shape[0])
        lower, upper = (f if device == "cpu" else f.get() for f in factors)
        return ERROR_BOUND * 10 * np.linalg.norm(lower @ (upper @ x) - host @ x) / np.linalg.norm(host @ x)

    peers = {}
    if device == "cpu" and type_name == "float64" and find_spec("pyGinkgo"):
        from pyGinkgo import pyGinkgoBindings as ginkgo

        executor = ginkgo.ReferenceExecutor()
        theirs = ginkgo.matrix.Csr_double_int32(executor, a.shape, a.data, a.indices, a.indptr)
        settings = json.dumps({"type": "factorization::ParIlut", "iterations": 5, "fill_in_limit": 2.0})
        peers["Ginkgo"] = Contender(lambda: ginkgo.solver.config_solver_double(executor, theirs, settings), lambda _: 0)
    return Case(Contender(lambda: pumice.parilut(a), error), peers)


def solve_case(shape: str, type_name: str, device: str) -> Case:
    warnings.simplefilter("ignore")
    a, is_symmetric = diffusion(shape)
    a, arrays, _ = for_device(a.astype(type_name), device)
    b = arrays.asarray(np.random.default_rng(0).standard_normal(a.shape[0]).astype(type_name))

    def error(x: Any) -> float:
        return float(arrays.linalg.norm(b - a @ x) / arrays.linalg.norm(b)) / TOLERANCE * ERROR_BOUND / 2

    def ours() -> Any:
        op = pumice.Operator(a)
        return (pumice.cg(op, b, M=pumice.parict(op)) if is_symmetric else pumice.gmres(op, b, M=pumice.parilut(op)))[0]

    def superlu() -> Any:
        m = linalg.LinearOperator(a.shape, linalg.spilu(a.tocsc(), fill_factor=10, drop_tol=1e-3).solve)
        return linalg.gmres(a, b, M=m, rtol=TOLERANCE, restart=RESTART, maxiter=25)[0]

    def cusparse(**options: Any) -> Any:
        """In our solver."""
        return (pumice.cg if is_symmetric else pumice.gmres)(a, b, M=ilu0(a), **options)[0]

    if device == "cpu":
        return Case(Contender(ours, error), {"SciPy": Contender(superlu, error, warm_up=lambda: 0)})
    return Case(Contender(ours, error), {"ILU(0)": Contender(cusparse, error, warm_up=lambda: cusparse(maxiter=2))})


def lobpcg_peers(a: Any, k: int, residual: float, error: Any) -> dict[str, Contender]:
    """They are stopped once they have lost. The error then shows it, and the time is a lower bound."""
    import cupy
    import cupyx.scipy.sparse.linalg
    import torch

    iterations = 800 if k <= 32 else 40
    start = cupy.asarray(np.random.default_rng(0).standard_normal((a.shape[0], k)), a.dtype)
    tensor = torch.sparse_csr_tensor(*map(torch.from_dlpack, (a.indptr, a.indices, a.data)), a.shape)

    def by_cupy(most: int = iterations) -> Any:
        return cupyx.scipy.sparse.linalg.lobpcg(a, start.copy(), tol=residual, maxiter=most, largest=False)

    def by_torch(most: int = iterations) -> Any:
        options = {"X": torch.from_dlpack(start.copy()), "tol": residual / TYPICAL_GAIN, "niter": most}
        return tuple(cupy.from_dlpack(x.contiguous()) for x in torch.lobpcg(tensor, largest=False, **options))

    runs = {"CuPy's lobpcg": by_cupy, "torch.lobpcg": by_torch}
    return {name: Contender(run, error, warm_up=partial(run, 2)) for name, run in runs.items()}


def eigsh_case(shape: str, type_name: str, device: str) -> Case:
    """NxK asks for the K lowest pairs of the Laplacian on about N³ points."""
    side, k = map(int, shape.split("x"))
    a, arrays, solvers = for_device(stencil([side - 1, side, side + 1]).astype(type_name), device)
    lines = [2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)) for n in (side - 1, side, side + 1)]
    wanted = arrays.asarray(np.sort(sum(np.ix_(*lines)), axis=None)[:k])

    def error(pairs: Any) -> float:
        w, v = pairs
        worst = max(arrays.linalg.norm(a @ v - v * w, axis=0).max(), abs(arrays.sort(w) - wanted).max())
        return float(worst / wanted[-1]) / TOLERANCE * ERROR_BOUND / 2

    residual, small = TOLERANCE * float(wanted[-1]), a[:400, :400]
    tol = TOLERANCE if device == "cpu" else residual  # CuPy's is absolute
    peers = {
        "SciPy" if device == "cpu" else "CuPy's eigsh": Contender(
            lambda: solvers.eigsh(a, k, which="SA", tol=tol),
            error,
            warm_up=lambda: solvers.eigsh(small, 4, which="SA", tol=1e-3),
        )
    }
    if device == "cuda":
        peers |= lobpcg_peers(a, k, residual, error)
    if device == "cpu" and find_spec("primme"):
        primme, relative = __import__("primme"), residual / LAPLACIAN_NORM
        peers["PRIMME"] = Contender(lambda: primme.eigsh(a, k, which="SA", tol=relative), error, warm_up=lambda: 0)
    return Case(
        Contender(lambda: pumice.eigsh(a, k), error, warm_up=lambda: pumice.eigsh(a, k, maxiter=1, return_info=True)),
        peers,
    )


PATTERNS = ["uniform26", "sorted26", "constant26", "few26"]
GRIDS = {"wind512": 2, "layers512": 2}
SUITES = {
    "select": Suite(select_case, {"cuda": dict.fromkeys(PATTERNS, 0), "cpu": dict.fromkeys(PATTERNS, 2)}),
    "parilut": Suite(setup_case, {"cuda": {"wind1024": 2}, "cpu": GRIDS}),
    "ilu": Suite(solve_case, {"cuda": GRIDS, "cpu": GRIDS}),
    "eigsh": Suite(eigsh_case, {"cuda": {"64x32": 3, "64x256": 3}, "cpu": {"32x32": 2, "32x128": 2}}),
}
