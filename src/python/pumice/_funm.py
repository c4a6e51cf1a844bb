"""Functions of matrices."""

from collections.abc import Callable
from typing import Any

from ._algebra import Algebra
from ._arguments import type_of
from ._call import OnError
from ._eig import decompose_general
from ._eigh import decompose_hermitian
from ._factor import StatusResult, inv
from ._frameworks import REAL_TYPES, TYPES, source_of
from ._request import Status, member_error

# An eigenvalue's condition number times eps is about the error: here 1e-4 and 2e-10.
_LARGEST_CONDITION = {"float32": 1e3, "float64": 1e6}


def _coupling(k: Algebra, f: Callable[[Any], Any], w: Any, change: Any, width: float) -> Any:
    """Zeros whose derivative is f′ times `change` between close eigenvalues, where eig's rule leaves a hole."""
    xp, row, column = k.xp, w[..., None, :], w[..., None]
    parts = xp.maximum(xp.abs(xp.real(w)), xp.abs(xp.imag(w))) if "complex" in type_of(w) else xp.abs(w)
    is_close = (xp.abs(row - column) <= width * xp.amax(parts, -1)[..., None, None]) & (k.identity(k.real(change)) == 0)
    middle = row + k.where(is_close, (column - row) / 2)

    def slope(step: Any) -> Any:
        flat = (*w.shape[:-1], w.shape[-1] ** 2)
        rise = f((middle + k.where(is_close, step)).reshape(flat)) - f(middle.reshape(flat))
        return k.where(is_close, rise.reshape(middle.shape))

    if "complex" in type_of(change) and "complex" not in type_of(w):  # f may take only real numbers
        real, imaginary = (k.cast(slope(part), type_of(change)) for part in (xp.real(change), xp.imag(change)))
        return real + 1j * imaginary
    return slope(change)


def funm(
    a: Any,
    f: Callable[[Any], Any],
    *,
    hermitian: bool = False,
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """V f(Λ) V⁻¹, from `eig`, or with `hermitian` from `eigh` of the lower half.

    Its derivative is right at repeated eigenvalues too. A matrix whose V is too ill-conditioned fails as singular.

    Args:
        f: Maps each entry of an array of shape (..., k) in the framework of `a`. It gets complex numbers unless
            `hermitian` is set.
    """
    source = source_of(a)
    k = Algebra(source.array, None if device is None else str(device))
    width = k.epsilon**0.5  # closer than this, f′ is nearer to the divided difference than a quotient is
    if hermitian:
        w, v, status = decompose_hermitian(a, None, True, True, 1, (None, None), False, device, on_error, True, width)
        inverse = k.adjoint(v)
    else:
        w, v, status = decompose_general(a, None, "r", None, "auto", device, on_error, True, cluster_width=width)
        inverse, limit = inv(v, device=device, on_error="nan"), _LARGEST_CONDITION[REAL_TYPES[source.type_name]]
        conditions = k.xp.sum(k.xp.clip(k.xp.abs(source.constant(inverse)), None, 2 * limit) ** 2, -1)
        status = k.where((status != 0) | k.xp.all(conditions <= limit**2, -1), status, int(Status.SINGULAR))
    if on_error == "raise" and source_of(status, TYPES).has_values() and bool((status != 0).any()):
        cause = "its eigenvectors are too nearly dependent for a function to be taken through them"
        raise member_error(tuple(status.shape), int(status.reshape((-1,)).argmax()), Status.SINGULAR, cause)

    is_sound = (status == 0)[..., None, None]
    w, v, inverse = k.where(is_sound[..., 0], w, 1), k.where(is_sound, v), k.where(is_sound, inverse)
    values = f(w)
    if tuple(getattr(values, "shape", ())) != tuple(w.shape):
        raise ValueError(f"f must return an array of the shape that it was given, {tuple(w.shape)}")
    result = k.times(v * values[..., None, :], inverse)
    if source.is_differentiated() and w.shape[-1] > 1:
        given = k.mirrored(source.array) if hermitian else source.array
        w, v, inverse = map(source.constant, (w, v, inverse))
        change = k.times(inverse, k.where(is_sound, given - source.constant(given)), v)
        result = result + k.times(v, _coupling(k, f, w, change, width), inverse)
    result = k.where(is_sound, result, float("nan"))
    return StatusResult(result, status) if return_status else result
