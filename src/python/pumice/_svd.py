"""The singular value decomposition, and least squares by way of it."""

from typing import Any, Literal, NamedTuple

from ._arguments import choice
from ._call import OnError, call, pair_of
from ._factor import single_result
from ._frameworks import REAL_TYPES, Source, source_of
from ._repeat import repeatable


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class SVDStatusResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any
    status: Any


class LstsqResult(NamedTuple):
    solution: Any
    residuals: Any
    rank: Any
    singular_values: Any


class LstsqStatusResult(NamedTuple):
    solution: Any
    residuals: Any
    rank: Any
    singular_values: Any
    status: Any


def _sizes(source: Source) -> tuple[tuple[int, ...], int, int]:
    shape = tuple(source.array.shape)
    if len(shape) < 2:
        raise ValueError(f"the input must have at least two dimensions, but has {len(shape)} (shape {shape})")
    return shape[:-2], shape[-2], shape[-1]


def _decompose(a: Any, full: bool, sides: tuple[bool, bool], *how: Any) -> list[Any]:
    source = source_of(a)
    batch, m, n = _sizes(source)
    k, type_name = min(m, n), source.type_name
    u, vh = ((*batch, m, m if full else k), type_name), ((*batch, n if full else k, n), type_name)
    outputs = (u if sides[0] else None, ((*batch, k), REAL_TYPES[type_name]), vh if sides[1] else None)
    return call("svd", (), source, outputs, *how)


@repeatable
def svd(
    a: Any,
    full_matrices: bool = True,
    *,
    compute: Literal["both", "u", "vh"] = "both",
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """``a == u[..., :k] * s[..., None, :] @ vh[..., :k, :]`` for shape (..., m, n) and k = min(m, n); `s` descends.

    Args:
        a: A NumPy, PyTorch, CuPy or JAX array, or nested lists.
        full_matrices: Make `u` and `vh` square; else they have k columns and k rows.
        compute: "both", or only "u" or "vh"; the other is then None.
        device: "cpu", "cuda" or "cuda:N"; by default, where `a` lives.
        on_error: "raise" a LinAlgError for the first matrix that fails, or fill its results with "nan" and do not
            wait for the GPU.
        return_status: Append an int32 array with each matrix's `Status`.
    """
    choice("compute", compute, ("both", "u", "vh"))
    results = _decompose(a, full_matrices, (compute != "vh", compute != "u"), device, on_error, return_status)
    if compute != "both":
        results.insert(0 if compute == "vh" else 2, None)
    return SVDStatusResult(*results) if return_status else SVDResult(*results)


@repeatable
def svdvals(a: Any, *, device: object = None, on_error: OnError = "raise", return_status: bool = False) -> Any:
    """The singular values of `svd`, without the vectors."""
    return single_result(_decompose(a, False, (False, False), device, on_error, return_status))


@repeatable
def pinv(
    a: Any,
    rcond: float | None = None,
    *,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero; by default max(m, n) eps."""
    source = source_of(a)
    batch, m, n = _sizes(source)
    outputs = (((*batch, n, m), source.type_name),)
    results = call("pinv", (rcond is not None, rcond or 0), source, outputs, device, on_error, return_status)
    return single_result(results)


@repeatable
def lstsq(
    a: Any,
    b: Any,
    rcond: float | None = None,
    *,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The shortest x that minimises ‖a x - b‖, each column's squared residual, the rank and the singular values.

    `b` has shape (m,) or (..., m, k), and its batch dimensions broadcast with those of `a`. `rcond` is as in `pinv`.
    """
    b = b if hasattr(b, "ndim") else source_of(b).array
    source, sides = pair_of(a, b[..., None] if b.ndim == 1 else b)
    batch, m, n = _sizes(source)
    count, real = sides.shape[-1], REAL_TYPES[source.type_name]
    x, residuals = ((*batch, n, count), source.type_name), ((*batch, count), real)
    outputs = (x, residuals, (batch, "int32"), ((*batch, min(m, n)), real))
    options = (rcond is not None, rcond or 0)
    results = call("lstsq", options, source, outputs, device, on_error, return_status, (sides,))
    if b.ndim == 1:
        results[0] = results[0][..., 0]
    return LstsqStatusResult(*results) if return_status else LstsqResult(*results)
