"""Linear solves, factorisations and products."""

import sys
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t
from functools import partial
from typing import Any

import numpy as np

import pumice

from . import cusolver
from .harness import Case, Contender, Suite, gaussian

# This times sqrt(n) on the diagonal makes a Gaussian matrix well conditioned.
SHIFT = 4


def module_of(a: Any) -> Any:
    return np if isinstance(a, np.ndarray) else sys.modules["torch"]


def matrices(kind: str, shape: str, type_name: str, device: str) -> Any:
    n, batch = map(int, (shape + "x1").split("x")[:2])
    a = gaussian(type_name, device, batch, n, n)
    if kind == "wishart":
        a = a @ a.conj().mT / n**0.5
    elif kind == "definite":
        a = (a + a.conj().mT) / 2
    module_of(a).einsum("bii->bi", a)[...] += {"gaussian": 0, "wishart": 0.01}.get(kind, SHIFT) * n**0.5
    return a


def in_units(residual: Any, *factors: Any) -> float:
    """The largest ‖residual‖ over the product of the factors' norms, in units of n eps."""
    norm = module_of(residual).linalg.matrix_norm
    ratio = norm(residual)
    for factor in factors:
        ratio = ratio / norm(factor)
    return float(ratio.max()) / (factors[0].shape[-1] * float(module_of(residual).finfo(residual.dtype).eps))


def versus(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], error: Callable[[Any], float]) -> Case:
    return Case(Contender(ours, error), {name: Contender(run, error) for name, run in peers.items()})


def library_name(device: str) -> str:
    return "NumPy" if device == "cpu" else "PyTorch"


def refining_solver(a: Any, b: Any) -> Callable[[], Any]:
    """cuSOLVER's LU in FP16 with refinement. It is given the matrix by columns, and keeps it unless it falls back."""
    torch, n, size = module_of(a), a.shape[-1], c_size_t()
    name = {"float32": "SH", "float64": "DH", "complex64": "CK", "complex128": "ZK"}[cusolver.type_name(a)] + "gesv"
    x, pivots = torch.empty_like(b), a.new_empty(n + 1, dtype=torch.int32)
    given = (cusolver.created(), n, 1, a.mT.contiguous(), n, pivots, b, n, x, n)
    cusolver.invoke(f"{name}_bufferSize", *given, None, byref(size))
    work = a.new_empty(size.value, dtype=torch.uint8)

    def solve() -> Any:
        cusolver.invoke(name, *given, work, size, byref(c_int()), pivots[n:])
        return x

    return solve


def lapack_solver(a: Any, b: Any) -> Callable[[], Any]:
    """LAPACK's gesv. It is given the matrix by columns, and its time includes a copy of that."""
    from scipy.linalg import get_lapack_funcs

    gesv, by_columns = get_lapack_funcs("gesv", (a,)), np.asfortranarray(a)
    return lambda: gesv(by_columns, b)[2]


def solve_case(kind: str, precision: Any, shape: str, type_name: str, device: str) -> Case:
    a = matrices(kind, shape, type_name, device)
    b, module = gaussian(type_name, device, *a.shape[:-1], 1), module_of(a)
    structure: Any = "pos" if kind in ("definite", "wishart") else "gen"
    peers = {library_name(device): lambda: module.linalg.solve(a, b)}
    if structure == "pos" and device == "cuda":
        peers = {"PyTorch": lambda: module.cholesky_solve(b, module.linalg.cholesky(a))}
    elif device == "cpu" and len(a) == 1:
        peers["gesv"] = lapack_solver(a[0], b[0])
    elif device == "cuda" and precision == "auto" and len(a) == 1 and kind == "shifted":  # elsewhere it is slower
        peers["cuSOLVER FP16"] = refining_solver(a, b)
    ours = partial(pumice.solve, a, b, assume_a=structure, precision=precision)
    return versus(ours, peers, lambda x: in_units(a @ x - b, a, x))


def cholesky_case(shape: str, type_name: str, device: str) -> Case:
    a = matrices("definite", shape, type_name, device)
    peers = {library_name(device): lambda: module_of(a).linalg.cholesky(a)}
    return versus(lambda: pumice.cholesky(a), peers, lambda factor: in_units(factor @ factor.conj().mT - a, a))


def inverse_case(is_triangular: bool, shape: str, type_name: str, device: str) -> Case:
    a = matrices("shifted" if is_triangular else "gaussian", shape, type_name, device)
    module = module_of(a)
    a, identity = module.tril(a) if is_triangular else a, module.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    peers = {library_name(device): lambda: module.linalg.inv(a)}
    if is_triangular and device == "cuda":
        peers = {"PyTorch": lambda: module.linalg.solve_triangular(a, identity, upper=False)}
    ours = partial(pumice.tri_inv if is_triangular else pumice.inv, a)
    return versus(ours, peers, lambda x: in_units(a @ x - identity, a, x))


def qr_case(shape: str, type_name: str, device: str) -> Case:
    a = matrices("gaussian", shape, type_name, device)
    peers = {library_name(device): lambda: module_of(a).linalg.qr(a)}
    return versus(lambda: pumice.qr(a), peers, lambda factors: in_units(factors[0] @ factors[1] - a, a))


def matmul_case(shape: str, type_name: str, device: str) -> Case:
    a = matrices("gaussian", shape, type_name, device)
    b = a + 1
    peers = {library_name(device): lambda: a @ b}
    return versus(lambda: pumice.matmul(a, b), peers, lambda c: in_units(c[..., :1] - a @ b[..., :1], a, b))


def targets(cuda: dict[Any, float], cpu: dict[Any, float]) -> dict[str, dict[str, float]]:
    return {"cuda": {str(k): v for k, v in cuda.items()}, "cpu": {str(k): v for k, v in cpu.items()}}


LEVEL = 0.95
SUITES = {
    "solve": Suite(
        partial(solve_case, "gaussian", "auto"), targets({4096: 2, 8192: 2, 16384: 2, 32768: 3}, {4000: 1.5})
    ),
    "solve-easy": Suite(partial(solve_case, "shifted", "auto"), targets({8192: 2, 16384: 2, 32768: 2}, {})),
    "solve-full": Suite(partial(solve_case, "gaussian", "full"), targets({1024 << k: 1.5 for k in range(5)}, {})),
    "solve-pos": Suite(partial(solve_case, "definite", "auto"), targets({16384: 2, 32768: 2}, {})),
    "solve-gram": Suite(partial(solve_case, "wishart", "auto"), targets({16384: 2, 32768: 2}, {})),
    "solve-many": Suite(
        partial(solve_case, "gaussian", "auto"),
        targets(
            {"3x1000000": 10, "32x10000": 2, "128x1000": 2, "512x64": 2},
            {"2x100000": 3, "3x100000": 3, "5x100000": 3, "8x100000": 3},
        ),
    ),
    "cholesky": Suite(cholesky_case, targets(dict.fromkeys([4096, 8192, 16384, "32x10000", "128x1000"], LEVEL), {})),
    "tri_inv": Suite(partial(inverse_case, True), targets(dict.fromkeys([4096, 16384, "128x1000"], LEVEL), {})),
    "inv": Suite(partial(inverse_case, False), targets(dict.fromkeys([4096, "3x1000000", "128x1000"], LEVEL), {})),
    "qr": Suite(qr_case, targets({4096: LEVEL, 8192: LEVEL, "64x256": LEVEL}, {2000: LEVEL})),
    "matmul": Suite(matmul_case, targets(dict.fromkeys([4096, 8192, "3x1000000", "64x10000"], LEVEL), {2000: LEVEL})),
}
