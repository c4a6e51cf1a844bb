"""Factorisations, inverses and determinants."""

from typing import Any, NamedTuple

from ._call import OnError, call, square_shape
from ._frameworks import REAL_TYPES, source_of
from ._repeat import repeatable
from ._request import LinAlgError, Status


class StatusResult(NamedTuple):
    result: Any
    status: Any


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


class SlogdetStatusResult(NamedTuple):
    sign: Any
    logabsdet: Any
    status: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


class QRStatusResult(NamedTuple):
    Q: Any
    R: Any
    status: Any


def single_result(results: list[Any]) -> Any:
    return StatusResult(*results) if len(results) > 1 else results[0]


@repeatable
def cholesky(
    a: Any, *, upper: bool = False, device: object = None, on_error: OnError = "raise", return_status: bool = False
) -> Any:
    """The factor of positive definite matrices: ``a == l @ l.conj().T``, or with `upper` ``a == u.conj().T @ u``.

    Only that half of `a` is read. If a matrix is not positive definite, the LinAlgError's `minor` is the order of its
    first leading minor that is not. The other options are those of `eig`.
    """
    source = source_of(a)
    factor = (square_shape(source), source.type_name)
    try:
        return single_result(call("cholesky", (upper,), source, (factor, None), device, on_error, return_status))
    except LinAlgError as error:
        if error.status == Status.NOT_POSITIVE_DEFINITE:
            outputs = (factor, (factor[0][:-2], "int32"))  # the same batch, so that it rounds alike
            error.minor = int(call("cholesky", (upper,), source, outputs, device, "nan", False)[1][error.index])
            error.args = (f"{error}: its leading minor of order {error.minor} is not",)
        raise


@repeatable
def tri_inv(
    a: Any,
    *,
    lower: bool = True,
    unit_diagonal: bool = False,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The inverse of triangular matrices. The other half is not read, nor with `unit_diagonal` the diagonal."""
    source = source_of(a)
    inverse = (square_shape(source), source.type_name)
    options = (not lower, unit_diagonal)
    return single_result(call("tri_inv", options, source, (inverse,), device, on_error, return_status))


@repeatable
def inv(a: Any, *, device: object = None, on_error: OnError = "raise", return_status: bool = False) -> Any:
    """The inverse of square matrices. The options are those of `eig`."""
    source = source_of(a)
    inverse = (square_shape(source), source.type_name)
    return single_result(call("inv", (), source, (inverse,), device, on_error, return_status))


@repeatable
def slogdet(a: Any, *, device: object = None, on_error: OnError = "raise", return_status: bool = False) -> Any:
    """The determinant, as ``sign * exp(logabsdet)``. A singular matrix gives 0 and -inf, and is no failure."""
    source = source_of(a)
    batch = square_shape(source)[:-2]
    outputs = (batch, source.type_name), (batch, REAL_TYPES[source.type_name])
    results = [x[()] for x in call("slogdet", (), source, outputs, device, on_error, return_status)]
    return SlogdetStatusResult(*results) if return_status else SlogdetResult(*results)


@repeatable
def cond_estimate(a: Any, *, device: object = None, on_error: OnError = "raise", return_status: bool = False) -> Any:
    """A lower bound on the condition number in the 1-norm, seldom under a third of it; inf for a singular matrix."""
    source = source_of(a)
    estimate = (square_shape(source)[:-2], REAL_TYPES[source.type_name])
    return single_result(
        [x[()] for x in call("cond_estimate", (), source, (estimate,), device, on_error, return_status)]
    )


@repeatable
def qr(a: Any, *, device: object = None, on_error: OnError = "raise", return_status: bool = False) -> Any:
    """The thin factorisation ``a == Q @ R`` of (..., m, n) matrices: `Q` has min(m, n) orthonormal columns."""
    source = source_of(a)
    if source.array.ndim < 2:
        raise ValueError(f"the input must have at least two dimensions, but its shape is {tuple(source.array.shape)}")
    *batch, m, n = source.array.shape
    outputs = ((*batch, m, min(m, n)), source.type_name), ((*batch, min(m, n), n), source.type_name)
    results = call("qr", (), source, outputs, device, on_error, return_status)
    return QRStatusResult(*results) if return_status else QRResult(*results)
