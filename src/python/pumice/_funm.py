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
# Through eig's rule a gap g costs about eps / g in the first derivative, and eps / g² in the second. Closer pairs are
# taken apart from it, which gives up the second. In double precision this is the cube root of eps.
_CLUSTER_WIDTH = {"float32": 1e-3, "float64": 6e-6}


def _quotients(k: Algebra, w: Any, values: Any) -> tuple[Any, Any]:
    """The divided differences that rounding spares, and where those are.

    Elsewhere f′ at the midpoint is nearer, since its error is of second order in the gap.
    """
    xp = k.xp
    gap, rise = (x[..., None] - x[..., None, :] for x in (w, values))
    own_w, own_f = (xp.maximum(xp.abs(x)[..., None], xp.abs(x)[..., None, :]) for x in (w, values))
    noise = k.epsilon**0.5 * xp.amax(xp.abs(values), -1)[..., None, None]  # f may itself have cancelled
    is_resolved = (xp.abs(gap) > k.epsilon**0.5 * own_w) & (xp.abs(rise) > k.epsilon ** (1 / 3) * own_f + noise)
    return k.where(is_resolved, rise) / k.where(is_resolved, gap, 1), is_resolved


def _coupling(k: Algebra, f: Callable[[Any], Any], w: Any, change: Any, width: float) -> Any:
    """Zeros whose derivative is `change` times f's divided difference, for the close pairs that eig's rule skips."""
    xp, row, column = k.xp, w[..., None, :], w[..., None]
    parts = xp.maximum(xp.abs(xp.real(w)), xp.abs(xp.imag(w))) if "complex" in type_of(w) else xp.abs(w)
    is_close = (xp.abs(row - column) <= width * xp.amax(parts, -1)[..., None, None]) & (k.identity(k.real(change)) == 0)
    quotients, is_resolved = _quotients(k, w, f(w))
    resolved, is_close = k.where(is_close, quotients * change), is_close & ~is_resolved
    middle = row + k.where(is_close, (column - row) / 2)

    def slope(step: Any) -> Any:
        flat = (*w.shape[:-1], w.shape[-1] ** 2)
        rise = f((middle + k.where(is_close, step)).reshape(flat)) - f(middle.reshape(flat))
        return k.where(is_close, rise.reshape(middle.shape))

    if "complex" in type_of(change) and "complex" not in type_of(w):  # f may take only real numbers
        real, imaginary = (k.cast(slope(part), type_of(change)) for part in (xp.real(change), xp.imag(change)))
        return resolved + real + 1j * imaginary
    return resolved + slope(change)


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
    width = _CLUSTER_WIDTH[REAL_TYPES[source.type_name]]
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
