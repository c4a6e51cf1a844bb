"""Every dense routine as the sweep sees it: its inputs, its peers, and how its result is checked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.linalg

import pumice

from . import cusolver, eig, eigh, svd
from .eigh import adjoint
from .harness import ERROR_BOUND, in_units, widened
from .solve import in_units as relative
from .solve import module_of

Call = Callable[..., Any]


@dataclass
class Routine:
    ours: Call
    # A letter for each input: square, tall or wide, Hermitian, definite, lower triangular, right-hand sides, values.
    inputs: str
    error: Callable[..., float]  # of the inputs and then the result
    cost: float  # roughly, the peer's time over that of a product of the same size
    on_host: dict[str, Call] = field(default_factory=dict)
    on_gpu: dict[str, Call] = field(default_factory=dict)


def torch_linalg(name: str, **options: Any) -> Call:
    return lambda *inputs: getattr(__import__("torch").linalg, name)(*inputs, **options)


def each(function: Call, **options: Any) -> Call:
    """SciPy's routines are at their fastest with one matrix and no checks."""
    return lambda *inputs: [function(*member, check_finite=False, **options) for member in zip(*inputs, strict=True)]


def common(name: str, inputs: str, error: Call, cost: float, scipy_options: Any = None, **options: Any) -> Routine:
    """One that NumPy, PyTorch and perhaps SciPy have under our name."""
    on_host = {"NumPy": lambda *x: getattr(np.linalg, name)(*x, **options)}
    if hasattr(scipy.linalg, name):
        on_host["SciPy"] = each(getattr(scipy.linalg, name), **options, **scipy_options or {})
    on_gpu = {"PyTorch": torch_linalg(name, **options)}
    return Routine(
        lambda *x, **more: getattr(pumice, name)(*x, **options, **more), inputs, error, cost, on_host, on_gpu
    )


def identity(a: Any) -> Any:
    return module_of(a).eye(a.shape[-1], dtype=a.dtype, device=a.device)


def inverse_error(a: Any, x: Any) -> float:
    return min(relative(a @ x - identity(a), a, x), relative(x @ a - identity(a), a, x))


def solution_error(a: Any, b: Any, x: Any) -> float:
    return relative(a @ x - b, a, x)


def schur_error(a: Any, result: Any) -> float:
    _, wide, t, z = widened(a, *result)
    return in_units(wide @ z - z @ t, a)


def pencil_error(a: Any, b: Any, result: Any) -> float:
    _, wide_a, wide_b, w, v = widened(a, b, *result)
    return in_units((wide_a @ v - wide_b @ v * w[..., None, :]) / (1 + abs(w[..., None, :])), abs(a) + abs(b))


def determinant_error(a: Any, result: Any) -> float:
    """Against the peer's in double precision; the logarithm's condition number is ‖A‖ ‖A⁻¹‖."""
    module, wide, logarithm = widened(a, result[1])
    gap = abs(logarithm - module.linalg.slogdet(wide)[1]) / module.linalg.matrix_norm(module.linalg.inv(wide))
    return in_units((gap / (1 + abs(logarithm)))[..., None, None], a)


def lu_error(a: Any, factors: Any) -> float:
    b = a[..., :1]
    return solution_error(a, b, pumice.lu_solve(factors, b))


def condition_error(a: Any, estimate: Any) -> float:
    module, wide, found = widened(a, estimate)
    ratio = abs(found) / abs(module.linalg.cond(wide, 1))
    return 0 if 0.5 < float(ratio.mean()) < 1.1 else 2 * ERROR_BOUND


def least_squares_error(a: Any, b: Any, result: Any) -> float:
    """The residual is orthogonal to the columns."""
    norm = module_of(a).linalg.matrix_norm
    return relative(adjoint(a) @ (a @ result[0] - b) / (norm(a) * norm(result[0]) + norm(b))[..., None, None], a)


def pseudo_inverse_error(a: Any, x: Any) -> float:
    return relative((a @ (x @ a) if a.shape[-2] > a.shape[-1] else a @ x @ a) - a, a, x, a)


def quartile_error(x: Any, found: Any) -> float:
    k = x.shape[-1] // 4
    is_right = ((x < found[..., None]).sum(-1) <= k) & (k < (x <= found[..., None]).sum(-1))
    return 0 if is_right.all() else 2 * ERROR_BOUND


def reduced_pencil(a: Any, b: Any) -> Any:
    linalg = module_of(a).linalg
    factor = linalg.cholesky(b)
    half = linalg.solve_triangular(factor, a, upper=False)
    w, v = linalg.eigh(linalg.solve_triangular(factor, half.mH, upper=False))
    return w, linalg.solve_triangular(factor.mH, v, upper=True)


def polar_svd(has_vectors: bool) -> Call:
    return lambda a: [cusolver.gesvdp((x if len(x) >= len(x.T) else x.T)[None], has_vectors)() for x in a]


def lapack_each(name: str, **options: Any) -> Call:
    return lambda a: [scipy.linalg.get_lapack_funcs(name, (a,))(member, **options) for member in a]


ROUTINES = {
    "eig": common("eig", "s", eig.residual, 600),
    "eigvals": common("eigvals", "s", eig.moment_error, 400),
    "schur": Routine(
        pumice.schur, "s", schur_error, 600, {"SciPy": each(scipy.linalg.schur)}, {"eig": torch_linalg("eig")}
    ),
    "eig-pencil": Routine(pumice.eig, "ss", pencil_error, 2000, {"SciPy": each(scipy.linalg.eig)}),
    "eigh": common("eigh", "h", eigh.pair_error, 40, {"driver": "evd"}),
    "eigvalsh": common("eigvalsh", "h", eigh.value_error, 30, {"driver": "evd"}),
    "eigh-pencil": Routine(
        pumice.eigh,
        "hd",
        lambda a, b, result: eigh.pair_error(a, result, b),
        50,
        {"SciPy": each(scipy.linalg.eigh)},
        {"PyTorch": reduced_pencil},
    ),
    "svd": common("svd", "t", svd.triplet_error, 300, full_matrices=False),
    "svdvals": common("svdvals", "t", svd.value_error, 200),
    "pinv": common("pinv", "t", pseudo_inverse_error, 300),
    "lstsq": Routine(
        pumice.lstsq,
        "tr",
        least_squares_error,
        100,
        {"SciPy": each(scipy.linalg.lstsq)},
        {"PyTorch pinv": lambda a, b: module_of(a).linalg.pinv(a) @ b},  # its lstsq assumes full rank
    ),
    "solve": common("solve", "sr", solution_error, 2),
    "solve-pos": Routine(
        lambda a, b, **more: pumice.solve(a, b, assume_a="pos", **more),
        "dr",
        solution_error,
        1,
        {"NumPy": np.linalg.solve, "SciPy": each(scipy.linalg.solve, assume_a="pos")},
        {"PyTorch": lambda a, b: b.cholesky_solve(module_of(a).linalg.cholesky(a))},
    ),
    "lu_factor": Routine(
        pumice.lu_factor,
        "s",
        lu_error,
        2,
        {"SciPy": each(scipy.linalg.lu_factor)},
        {"PyTorch": torch_linalg("lu_factor")},
    ),
    "cholesky": common("cholesky", "d", lambda a, x: relative(x @ adjoint(x) - a, a), 1),
    "inv": common("inv", "s", inverse_error, 3),
    "tri_inv": Routine(
        pumice.tri_inv,
        "l",
        inverse_error,
        1,
        {"trtri": lapack_each("trtri", lower=1), "NumPy": np.linalg.inv},
        {"PyTorch": lambda a: module_of(a).linalg.solve_triangular(a, identity(a), upper=False)},
    ),
    "slogdet": common("slogdet", "s", determinant_error, 2),
    "cond_estimate": Routine(
        pumice.cond_estimate,
        "s",
        condition_error,
        3,
        {"NumPy": lambda a: np.linalg.cond(a, 1)},
        {"PyTorch": torch_linalg("cond", p=1)},
    ),
    "qr": common("qr", "t", lambda a, qr: relative(qr[0] @ qr[1] - a, a), 8, {"mode": "economic"}),
    "matmul": Routine(
        pumice.matmul,
        "sr",
        lambda a, b, c: relative(c - a @ b, a, b),
        1,
        {"NumPy": np.matmul},
        {"PyTorch": lambda a, b: a @ b},
    ),
    "select": Routine(
        lambda x, **more: pumice.select(x, x.shape[-1] // 4, **more),
        "v",
        quartile_error,
        1,
        {"NumPy": lambda x: np.partition(x, x.shape[-1] // 4)[..., x.shape[-1] // 4]},
        {"kthvalue": lambda x: x.kthvalue(x.shape[-1] // 4 + 1), "sort": lambda x: x.sort()},
    ),
}
ROUTINES["svd"].on_gpu["gesvdp"] = polar_svd(True)
ROUTINES["svdvals"].on_gpu["gesvdp"] = polar_svd(False)
