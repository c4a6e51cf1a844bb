"""Linear systems."""

from copy import copy
from typing import Any, Literal, NamedTuple

from ._arguments import choice, type_of
from ._call import OnError, call, pair_of, square_shape
from ._frameworks import REAL_TYPES, Source, TorchSource, source_of
from ._matmul import convert
from ._repeat import repeatable

Precision = Literal["auto", "full", "fp32", "tf32", "bf16", "fp16"]
Structure = Literal["gen", "pos"]
Form = Literal["N", "T", "C", 0, 1, 2]
# These are in the order of the C API.
_PRECISIONS = ("auto", "full", "fp32", "tf32", "bf16", "fp16")
_STRUCTURES = ("gen", "pos")
_FORMS = ("N", "T", "C")
_REPORT_ROWS = 4
_PIVOT_COLUMNS = 3
_SYNONYMS = {"general": "gen", "positive definite": "pos", 0: "N", 1: "T", 2: "C", "H": "C"}


class SolveInfo(NamedTuple):
    """How a system was solved. For a batch each field is a NumPy array."""

    precision: Any  # of the factors that gave the answer
    iterations: Any
    backward_error: Any  # ‖b - a x‖ / (‖a‖ ‖x‖ + ‖b‖) in the infinity norm, for the worst column
    fell_back: Any


class SolveInfoResult(NamedTuple):
    x: Any
    info: SolveInfo


class SolveStatusResult(NamedTuple):
    x: Any
    status: Any


class SolveInfoStatusResult(NamedTuple):
    x: Any
    info: SolveInfo
    status: Any


class LUFactors(NamedTuple):
    """With ``order, r, c = pivots.T``, ``(2.0**r[:, None] * a * 2.0**c)[order]`` is L U, or L L^H."""

    triangles: Any
    pivots: Any
    a: Any
    precision: Precision
    assume_a: Structure
    lower: bool


class LUStatusResult(NamedTuple):
    factors: LUFactors
    status: Any


def _place(name: str, value: Any, choices: tuple[str, ...]) -> int:
    return choice(name, _SYNONYMS.get(value, value), choices)


def _options(precision: Precision, assume_a: Structure, lower: bool, trans: Form = "N") -> tuple[int, ...]:
    definite = _place("assume_a", assume_a, _STRUCTURES)
    return _place("precision", precision, _PRECISIONS), definite, not lower, _place("trans", trans, _FORMS)


def _system(a: Any, b: Any) -> tuple[Source, Any, bool]:
    """A source, the right-hand sides as matrices, and whether they were given as vectors."""
    b = b if hasattr(b, "ndim") else source_of(b).array
    a = a if hasattr(a, "ndim") else source_of(a).array
    is_vector = b.ndim == 1
    if b.ndim > 1 and b.shape == a.shape[:-1]:  # where it could be either, each framework has its own rule
        is_vector = b.shape[-2] != b.shape[-1] or isinstance(source_of(b), TorchSource)
    source, sides = pair_of(a, b[..., None] if is_vector else b)
    if sides.shape[-2] != square_shape(source)[-1]:
        raise ValueError(f"b must have a row for each of a's: their shapes are {tuple(a.shape)} and {tuple(b.shape)}")
    return source, sides, is_vector


def _info(report: Any) -> SolveInfo:
    import numpy

    precision, iterations, fell_back, error = numpy.moveaxis(numpy.reshape(report.tolist(), report.shape), -1, 0)
    info = SolveInfo(numpy.array(_PRECISIONS)[precision.astype(int)], iterations.astype(int), error, fell_back != 0)
    return info if report.ndim > 1 else SolveInfo(*(field.item() for field in info))


def _outputs(source: Source, sides: Any, return_info: bool) -> Any:
    shape = tuple(sides.shape)
    return (shape, source.type_name), (
        (*shape[:-2], _REPORT_ROWS),
        REAL_TYPES[source.type_name],
    ) if return_info else None


def _result(results: list[Any], is_vector: bool, return_info: bool) -> Any:
    x = results[0][..., 0] if is_vector else results[0]
    if return_info:
        return (SolveInfoStatusResult if results[2:] else SolveInfoResult)(x, _info(results[1]), *results[2:])
    return SolveStatusResult(x, results[1]) if results[1:] else x


@repeatable
def solve(
    a: Any,
    b: Any,
    *,
    assume_a: Structure = "gen",
    precision: Precision = "auto",
    return_info: bool = False,
    lower: bool = False,
    trans: Form = "N",
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """Solves ``a @ x == b`` to the accuracy of the input's type.

    Args:
        a: Matrices of shape (..., n, n).
        b: Matrices of shape (..., n, k), or vectors of shape (n,) or ``a.shape[:-1]``. Batches broadcast.
        assume_a: "gen", or "pos" for a positive definite matrix, of which only the upper half is read.
        precision: The arithmetic of the factorisation: "full", "fp32", "tf32", "bf16", "fp16", or "auto" for the
            fastest. Below full the answer is refined, and where that stalls a higher precision takes over.
        return_info: Return ``x, info``, with a `SolveInfo`.
        lower: With "pos", read the lower half instead.
        trans: "T" solves with the transpose of `a`, and "C" with its conjugate transpose.

    The other options are those of `eig`.
    """
    options = _options(precision, assume_a, lower, trans)
    source, sides, is_vector = _system(a, b)
    outputs = _outputs(source, sides, return_info)
    results = call("solve", options, source, outputs, device, on_error, return_status, (sides,))
    return _result(results, is_vector, return_info)


@repeatable
def _factor(a: Any, type_name: str | None, precision: Precision, assume_a: Structure, lower: bool, *how: Any) -> Any:
    source = source_of(a)
    shape = square_shape(source)
    outputs = (shape, type_name or source.type_name), ((*shape[:-1], _PIVOT_COLUMNS), "int32")
    return tuple(call("lu_factor", _options(precision, assume_a, lower), source, outputs, *how))


@repeatable
def lu_factor(
    a: Any,
    *,
    precision: Precision = "full",
    assume_a: Structure = "gen",
    lower: bool = False,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """Factors for `lu_solve`: LU, or with ``assume_a="pos"`` Cholesky's. The options are those of `solve`.

    Below full precision they hold a copy of `a` for the refinement, and singularity shows only in the solve.
    """
    precision = "full" if precision == "auto" else precision
    source = source_of(a)
    a, type_name = source.array, None
    if precision != "full":
        a = convert(a, source.type_name)
        type_name = "complex64" if "complex" in source.type_name else "float32"
    results = _factor(a, type_name, precision, assume_a, lower, device, on_error, return_status)
    factors = LUFactors(results[0], results[1], a, precision, assume_a, lower)
    return LUStatusResult(factors, results[2]) if return_status else factors


def _broadcast(like: Source, array: Any) -> Any:
    batch = tuple(like.array.shape[:-2])
    if tuple(array.shape[:-2]) == batch:
        return array
    source = copy(like)
    source.array = array
    return source.expanded(type_of(array), (*batch, *array.shape[-2:]))


@repeatable
def _solve_factored(
    triangles: Any,
    pivots: Any,
    a: Any,
    precision: Precision,
    assume_a: Structure,
    lower: bool,
    b: Any,
    trans: Form,
    return_info: bool,
    device: object,
    on_error: OnError,
    return_status: bool,
) -> Any:
    options = _options(precision, assume_a, lower, trans)
    source, sides, is_vector = _system(a, b)
    if source.array.dtype != a.dtype:
        raise TypeError(f"the factors of a {a.dtype} matrix cannot give a {source.type_name} solution")
    inputs = sides, _broadcast(source, triangles), _broadcast(source, pivots)
    outputs = _outputs(source, sides, return_info)
    results = call("lu_solve", options, source, outputs, device, on_error, return_status, inputs)
    return _result(results, is_vector, return_info)


def lu_solve(
    factors: LUFactors,
    b: Any,
    *,
    trans: Form = "N",
    return_info: bool = False,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """Solves with the result of `lu_factor`. The options are those of `solve`."""
    if not isinstance(factors, LUFactors):
        raise TypeError(f"the factors must be the result of pumice.lu_factor, not {type(factors).__name__}")
    return _solve_factored(*factors, b, trans, return_info, device, on_error, return_status)
