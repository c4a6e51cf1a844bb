"""The Hermitian eigenproblem, standard and generalized."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._call import OnError, call, pair_of, square_shape
from ._eig import EigStatusResult, EigvalsStatusResult
from ._frameworks import REAL_TYPES, source_of
from ._repeat import repeatable
from ._request import LinAlgError, Status

ALL_VALUES, VALUE_RANGE, INDEX_RANGE = range(3)  # as in the C API


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def _subset(n: int, by_index: Sequence[int] | None, by_value: Sequence[float] | None) -> tuple[int, float, float, int]:
    """The kind of range, its two ends, and the eigenvalues to make room for."""
    if by_index is not None and by_value is not None:
        raise ValueError("give subset_by_index or subset_by_value, not both")
    if by_value is not None:
        low, high = map(float, by_value)
        return VALUE_RANGE, low, high, n
    if by_index is None:
        return ALL_VALUES, 0, 0, n
    first, last = map(operator.index, by_index)
    if not 0 <= first <= last < n:
        raise ValueError(f"subset_by_index must have 0 <= lo <= hi < {n}, but is [{first}, {last}]")
    return INDEX_RANGE, first, last, last - first + 1


def _blame_b(error: LinAlgError, b: Any, lower: bool, is_factor: bool, device: object) -> None:
    """Says that it is B which is not positive definite, and where."""
    if is_factor:
        error.minor = 1 + int((abs(b.diagonal())).argmin())
    else:
        source = source_of(source_of(b).constant(b))
        outputs = ((tuple(b.shape[:1]), REAL_TYPES[source.type_name]), None, ((), "int32"))
        error.minor = int(call("eigh", (not lower,), source, outputs, device, "nan", False, (source.array,))[1])
    place = str(error).partition(" failed")[0]
    error.args = (f"{place} failed: B is not positive definite: its leading minor of order {error.minor} is not",)


def decompose_hermitian(
    a: Any,
    b: Any,
    has_vectors: bool,
    lower: bool,
    pencil: int,
    subsets: tuple[Sequence[int] | None, Sequence[float] | None],
    b_is_cholesky: bool,
    device: object,
    on_error: OnError,
    return_status: bool,
    cluster_width: float = 0,
) -> list[Any]:
    if pencil not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, not {pencil!r}")
    if b is None and b_is_cholesky:
        raise ValueError("b_is_cholesky needs b")
    source, b = (source_of(a), None) if b is None else pair_of(a, b)
    shape = square_shape(source)
    kind, start, end, count = _subset(shape[-1], *subsets)
    values, vectors = ((*shape[:-2], count), REAL_TYPES[source.type_name]), ((*shape[:-1], count), source.type_name)
    options = (not lower, pencil - 1, bool(b_is_cholesky), kind, start, end, cluster_width)
    outputs = (values, vectors if has_vectors else None, None)
    try:
        results = call("eigh", options, source, outputs, device, on_error, return_status, (b,))
    except LinAlgError as error:
        if error.status == Status.NOT_POSITIVE_DEFINITE:
            _blame_b(error, b[error.index], lower, b_is_cholesky, device)
        raise
    if kind == VALUE_RANGE and len(shape) == 2 and on_error == "raise" and source_of(results[0]).has_values():
        found = int((results[0] == results[0]).sum())
        results[: 1 + has_vectors] = [result[..., :found] for result in results[: 1 + has_vectors]]
    return results


@repeatable
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    type: int = 1,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    b_is_cholesky: bool = False,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """Ascending eigenvalues and eigenvectors of Hermitian matrices of shape (..., n, n), or of pencils.

    Eigenvectors are columns whose largest entry is real and positive. They are orthonormal; with `b`, in the inner
    product of B, or of its inverse for type 3.

    Args:
        a: A NumPy, PyTorch, CuPy or JAX array, or nested lists.
        b: A positive definite B, whose batch dimensions broadcast with those of `a`.
        lower: Read the lower triangles, or else the upper. The others are never read.
        type: 1 for A x = λ B x, 2 for A B x = λ x, 3 for B A x = λ x.
        subset_by_index: [lo, hi], counted from 0 with both ends included.
        subset_by_value: [lo, hi] for the eigenvalues in (lo, hi]. A single matrix gives just those. In a batch, and
            with on_error="nan", NaN fills each matrix's results up to n.
        b_is_cholesky: `b` holds the Cholesky factor of B, in the triangle that `lower` names.
        device: "cpu", "cuda" or "cuda:N"; by default, where `a` lives.
        on_error: "raise" a LinAlgError for the first matrix that fails, or fill its results with "nan" and do not
            wait for the GPU.
        return_status: Append an int32 array with each matrix's `Status`.
    """
    subsets = subset_by_index, subset_by_value
    results = decompose_hermitian(a, b, True, lower, type, subsets, b_is_cholesky, device, on_error, return_status)
    return EigStatusResult(*results) if return_status else EighResult(*results)


@repeatable
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    type: int = 1,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    b_is_cholesky: bool = False,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The eigenvalues of `eigh`, without the vectors."""
    subsets = subset_by_index, subset_by_value
    results = decompose_hermitian(a, b, False, lower, type, subsets, b_is_cholesky, device, on_error, return_status)
    return EigvalsStatusResult(*results) if return_status else results[0]
