"""Factorisations, inverses and determinants."""

from typing import Any, NamedTuple

from . import _native
from ._call import LinAlgError, OnError, Status, call, square_shape
from ._frameworks import source_of


class StatusResult(NamedTuple):
    result: Any
    status: Any


def _single(results: list[Any]) -> Any:
    return StatusResult(*results) if len(results) > 1 else results[0]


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
        return _single(call(_native.cholesky, (upper,), source, (factor, None), device, on_error, return_status))
    except LinAlgError as error:
        if error.status == Status.NOT_POSITIVE_DEFINITE:
            member = source_of(source.array[error.index])
            outputs = ((factor[0][-2:], factor[1]), ((), "int32"))
            error.minor = int(call(_native.cholesky, (upper,), member, outputs, device, "nan", False)[1])
            error.args = (f"{error}: its leading minor of order {error.minor} is not",)
        raise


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
    return _single(call(_native.tri_inv, options, source, (inverse,), device, on_error, return_status))
