"""Iterative solvers for linear systems and eigenproblems.

`A` is an Operator, or a matrix with Operator's keywords. `M` is the result of parilut or parict, or a callable or dense
matrix that is near the inverse.
"""

import operator
import warnings
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from . import _native
from ._arguments import choice, positive, refuse_unknown
from ._eigh import EighResult
from ._frameworks import REAL_TYPES, Source, source_of
from ._operator import ConvergenceWarning, Operator, as_operator, checked, companion
from ._request import LinAlgError, Status
from ._terms import CALLBACK, DENSE, Term, cast


class KrylovInfo(NamedTuple):
    """Of all the columns together: the most iterations, the largest true residual, and whether all converged."""

    iterations: int
    residual: float
    converged: bool


class KrylovResult(NamedTuple):
    x: Any
    info: KrylovInfo


class EigshInfoResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any
    info: KrylovInfo


class SolverOptions(TypedDict, total=False):
    t: float  # 0
    M: Any
    x0: Any
    rtol: float | None  # 1e-8, or 1e-5 in single precision
    atol: float  # 0
    maxiter: int | None  # 10 n, and at least 1000
    restart: int | None  # of gmres; 40
    sweeps: int | Literal["auto", "exact"]  # Jacobi sweeps in place of each triangular solve
    device: object
    shape: tuple[int, int]
    dtype: Any


def _operator_for(A: Any, other: Any, options: dict[str, Any]) -> Operator:
    """A bare matrix takes a type that holds the other array too; a callable gets blocks like that array."""
    if other is not None and not isinstance(A, Operator):
        options["dtype"] = other.dtype if options["dtype"] is None else options["dtype"]
        if callable(A):
            options |= {"like": other, "shape": options["shape"] or (len(other),) * 2}
    return as_operator(A, **options)


def _preconditioner(M: Any, op: Operator, sweeps: int | str, like: Any = None) -> tuple[Any, ...]:
    """For C, and then the operators, which must live as long."""
    is_inverse = not isinstance(M, tuple | list) and (
        M is None or isinstance(M, Operator) or Term(M, op.shape, op.dtype).layout in (DENSE, CALLBACK)
    )
    lower, upper = (None, None) if is_inverse else M if isinstance(M, tuple | list) else (M, None)
    parts = [companion(part, op, like, is_local=True) for part in (lower, upper, M if is_inverse else None)]
    count = -choice("sweeps", sweeps, ("auto", "exact")) if isinstance(sweeps, str) else positive("sweeps", sweeps)
    return (*(part and part._handles[0] for part in parts), count), parts


def _block(x: Any, op: Operator, name: str) -> tuple[Source, Any]:
    source = source_of(x)
    if source.array.ndim not in (1, 2) or source.array.shape[0] != op.shape[0]:
        raise ValueError(f"{name} must have {op.shape[0]} rows, but its shape is {tuple(source.array.shape)}")
    if "complex" in source.type_name and "complex" not in op.dtype:
        raise TypeError(f"{name} is complex but the operator is real: make it with a complex dtype=")
    block = cast(source, op.dtype)
    return source, block[:, None] if block.ndim == 1 else block


def _solve(name: str, A: Any, b: Any, options: Any) -> KrylovResult:
    refuse_unknown(options, SolverOptions)
    b = source_of(b).array
    op = _operator_for(A, b, {key: options.get(key) for key in ("device", "shape", "dtype")})
    source, block = _block(b, op, "b")
    x, guess = source.empty(tuple(block.shape), op.dtype), options.get("x0")
    if guess is not None:
        origin, first = _block(guess, op, "x0")
        _native.copy_block(*op._target(block)[:2], origin.export(first), source.export(x))
    preconditioner, _kept = _preconditioner(options.get("M"), op, options.get("sweeps", "auto"), b)
    rtol = options.get("rtol")
    tolerances = (
        (1e-5 if op.dtype in ("float32", "complex64") else 1e-8) if rtol is None else rtol,
        options.get("atol") or 5e-324,
    )
    limits = [positive(key, options.get(key)) for key in ("maxiter", "restart")]
    settings = options.get("t", 0.0), *tolerances, *limits, guess is not None, preconditioner
    rows = checked(
        _native.solve_iteratively, *op._target(block), name == "cg", source.export(block), source.export(x), settings
    )
    iterations, residuals, flags = zip((0, 0.0, 1), *rows, strict=True)
    info = KrylovInfo(max(iterations), max(residuals), all(flags))
    if not info.converged:
        warnings.warn(f"{name} did not reach its tolerance: {info}", ConvergenceWarning, stacklevel=3)
    return KrylovResult(source.finish([x])[0].reshape(b.shape), info)


def gmres(A: Any, b: Any, **options: Unpack[SolverOptions]) -> KrylovResult:
    """Solves (A + tB) x = b for a vector or a block, by restarted GMRES with M on the right."""
    return _solve("gmres", A, b, options)


def cg(A: Any, b: Any, **options: Unpack[SolverOptions]) -> KrylovResult:
    """Solves (A + tB) x = b for a vector or a block, where that matrix and M are positive definite."""
    return _solve("cg", A, b, options)


def eigsh(
    A: Any,
    k: int,
    *,
    B: Any = None,
    which: Literal["smallest", "largest"] = "smallest",
    M: Any = None,
    v0: Any = None,
    tol: float | None = None,
    t: float = 0.0,
    maxiter: int | None = None,
    seed: int = 0,
    sweeps: int | Literal["auto", "exact"] = "auto",
    return_info: bool = False,
    device: object = None,
    shape: tuple[int, int] | None = None,
    dtype: Any = None,
) -> Any:
    """The k lowest or highest eigenpairs of Hermitian A, or of A v = w B v, ascending. `v0` holds guesses at vectors.

    `tol` bounds the residuals relative to the largest |w|: 1e-8, or 1e-5 in single precision. Not to converge is a
    LinAlgError, unless return_info=True, which appends a KrylovInfo.
    """
    v0 = v0 if v0 is None else source_of(v0).array
    op = _operator_for(
        A,
        None if B is None or callable(A) or callable(B) or isinstance(B, Operator) else Term(B).source.array,
        {"device": device, "shape": shape, "dtype": dtype},
    )
    if not 0 <= operator.index(k) <= (n := op._spread[0] if op._spread else op.shape[0]):
        raise ValueError(f"k must be from 0 to {n}, not {k}")
    like, metric = op._like, companion(B, op)
    real = REAL_TYPES[op.dtype]
    w, v = like.empty((k, 1), real), like.empty((op.shape[0], k), op.dtype)
    origin, start = (like, None) if v0 is None else _block(v0, op, "v0")
    preconditioner, _kept = _preconditioner(M, op, sweeps)
    problem = t, metric and metric._handles[0], choice("which", which, ("smallest", "largest"))
    settings = (
        *problem,
        positive("tol", tol),
        positive("maxiter", maxiter),
        seed,
        None if start is None else origin.export(start),
        preconditioner,
    )
    iterations, residual, converged = checked(
        _native.eigsh, *op._target(start), like.export(w), like.export(v), settings
    )
    if not (converged or return_info):
        error = LinAlgError(f"eigsh did not converge in {iterations} iterations: a residual is still {residual:.3g}")
        error.index, error.status = (), Status.NO_CONVERGENCE
        raise error
    w, v = like.finish([w, v])
    info = KrylovInfo(iterations, residual, bool(converged))
    return EigshInfoResult(w[:, 0], v, info) if return_info else EighResult(w[:, 0], v)
