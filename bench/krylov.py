"""Selection, preconditioned solves with their set-up, and eigsh.

An error of 20 is a wrong selection, or a residual of twice the tolerance.
"""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as linalg

import pumice

from .harness import ERROR_BOUND, Case, Contender, Suite

TOLERANCE = 1e-8
RESTART = 40


def select_case(shape: str, type_name: str, device: str) -> Case:
    host = np.random.default_rng(0).random(int(shape), np.finfo(type_name).dtype)
    x, k = host if device == "cpu" else __import__("torch").from_numpy(host).cuda(), len(host) // 4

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


def solve_case(shape: str, type_name: str, device: str) -> Case:
    """windN is convection-diffusion on N² points, and layersN is anisotropic diffusion."""
    warnings.simplefilter("ignore")
    side, is_symmetric = int(shape.lstrip("windlayers")), shape.startswith("layers")
    a = stencil([side] * 2, weights=(1, 0.01)) if is_symmetric else stencil([side] * 2, 0.1)
    a, arrays, solvers = for_device(a.astype(type_name), device)
    b = arrays.asarray(np.random.default_rng(0).standard_normal(side**2).astype(type_name))

    def error(x: Any) -> float:
        return float(arrays.linalg.norm(b - a @ x) / arrays.linalg.norm(b)) / TOLERANCE * ERROR_BOUND / 2

    def ours() -> Any:
        op = pumice.Operator(a)
        return (pumice.cg(op, b, M=pumice.parict(op)) if is_symmetric else pumice.gmres(op, b, M=pumice.parilut(op)))[0]

    def superlu() -> Any:
        m = linalg.LinearOperator(a.shape, linalg.spilu(a.tocsc(), fill_factor=10, drop_tol=1e-3).solve)
        return linalg.gmres(a, b, M=m, rtol=TOLERANCE, restart=RESTART, maxiter=25)[0]

    def cusparse() -> Any:
        """Its ILU(0) factors, in our solver and with our substitution."""
        ilu = solvers.spilu(a, fill_factor=1)
        factors = ilu.L, ilu.U
        return (pumice.cg if is_symmetric else pumice.gmres)(a, b, M=factors, sweeps="exact")[0]

    peer = Contender(
        superlu if device == "cpu" else cusparse,
        error,
        warm_up=lambda: 0 if device == "cpu" else solvers.spilu(a[:9, :9], fill_factor=1),
    )
    return Case(Contender(ours, error), {"SciPy" if device == "cpu" else "ILU(0)": peer})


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

    tol = TOLERANCE if device == "cpu" else TOLERANCE * float(wanted[-1])  # CuPy's is absolute
    name, small = "SciPy" if device == "cpu" else "CuPy", a[:400, :400]
    peers = {
        name: Contender(
            lambda: solvers.eigsh(a, k, which="SA", tol=tol),
            error,
            warm_up=lambda: solvers.eigsh(small, 4, which="SA", tol=1e-3),
        )
    }
    if device == "cpu" and find_spec("primme"):
        primme, relative = __import__("primme"), TOLERANCE * wanted[-1] / 12
        peers["PRIMME"] = Contender(lambda: primme.eigsh(a, k, which="SA", tol=relative), error, warm_up=lambda: 0)
    return Case(
        Contender(lambda: pumice.eigsh(a, k), error, warm_up=lambda: pumice.eigsh(a, k, maxiter=1, return_info=True)),
        peers,
    )


SUITES = {
    "select": Suite(select_case, {"cuda": {str(2**26): 7}, "cpu": {str(2**26): 2}}),
    "ilu": Suite(solve_case, {"cuda": {"wind512": 2, "layers512": 2}, "cpu": {"wind512": 2, "layers512": 2}}),
    "eigsh": Suite(eigsh_case, {"cuda": {"64x32": 3, "64x256": 3}, "cpu": {"32x32": 2, "32x128": 2}}),
}
