"""The derivatives of svd, pinv and lstsq."""

from collections.abc import Sequence
from typing import Any

from ._algebra import Algebra
from ._arguments import type_of
from ._request import Request
from ._rules import Step, Submit, with_outputs
from ._svd import pinv, svd

_CLUSTER_EXPONENT = 0.75  # as for eigenvalues


def svd_with_vectors(submit: Submit, request: Request, inputs: Sequence[Any]) -> list[Any] | None:
    (m, n), type_name = inputs[0].shape[-2:], type_of(inputs[0])
    return with_outputs(submit, request, inputs, (((m, min(m, n)), type_name), None, ((min(m, n), n), type_name)))


def _without_phases(k: Algebra, short: Any, of_short: Any, long: Any, of_long: Any) -> Any:
    """The short vectors' gradient, less what asks for a common phase: the convention keeps their anchors real."""
    xp, fixed = k.xp, k.source.constant(short)
    is_large = xp.abs(fixed) >= xp.amax(xp.abs(fixed), -2)[..., None, :] * (1 - k.epsilon**0.5 - 8 * k.epsilon)
    is_candidate = is_large & (fixed == xp.conj(fixed)) & (xp.real(fixed) > 0)
    is_anchor = is_candidate & (xp.cumsum(k.where(is_candidate, xp.ones_like(xp.real(fixed))), -2) == 1)
    turns = [xp.real(-1j * xp.sum(k.conj(x) * g, -2)) for x, g in ((short, of_short), (long, of_long)) if g is not None]
    lift = k.where(is_anchor, sum(turns[1:], turns[0])[..., None, :] / k.where(is_anchor, xp.real(short), 1))
    lift = k.cast(lift, type_of(short)) * 1j
    return -lift if of_short is None else of_short - lift


def _reciprocal(k: Algebra, x: Any, floor: Any) -> Any:
    """Zero up to the floor."""
    is_large = k.xp.abs(x) > floor
    return k.where(is_large, 1 / k.where(is_large, x, 1))


def _thin(k: Algebra, u: Any, gradient: Any, rank: int) -> tuple[Any, Any]:
    """The further columns of a full basis are a cluster: they only make way for the first ones."""
    if u.shape[-1] == rank:
        return u, gradient
    u, rest = u[..., :rank], u[..., rank:]
    if gradient is None:
        return u, None
    return u, gradient[..., :rank] - k.times(rest, k.times(k.adjoint(gradient[..., rank:]), u))


def _pull_back_svd(k: Algebra, outputs: Sequence[Any], gradients: Sequence[Any]) -> Any:
    """Each side's rotation is split into what U and V share, over s_j - s_i, and the rest, over s_j + s_i."""
    (u, s, vh), (of_u, of_s, of_vh) = outputs, gradients
    u, of_u = _thin(k, u, of_u, s.shape[-1])
    v, of_v = _thin(k, k.adjoint(vh), None if of_vh is None else k.adjoint(of_vh), s.shape[-1])
    if "complex" in type_of(u) and s.shape[-1] > 0 and (of_u is not None or of_v is not None):
        if u.shape[-2] < v.shape[-2]:
            of_u = _without_phases(k, u, of_u, v, of_v)
        else:
            of_v = _without_phases(k, v, of_v, u, of_u)
    row, column = s[..., None, :], s[..., None]
    floor = k.source.constant(column[..., :1, :]) * k.epsilon**_CLUSTER_EXPONENT
    parts = [] if of_s is None else [k.times(u * of_s[..., None, :], k.adjoint(v))]
    for basis, other, gradient in ((u, v, of_u), (v, u, of_v)):
        if gradient is None:
            continue
        inside = k.times(k.adjoint(basis), gradient)
        weights = (_reciprocal(k, row - column, floor) + _reciprocal(k, row + column, floor)) / 2
        part = k.times(basis, (inside - k.adjoint(inside)) * weights)
        if basis.shape[-2] > basis.shape[-1]:
            part = part + (gradient - k.times(basis, inside)) * _reciprocal(k, row, floor)
        parts.append(k.times(part, k.adjoint(v)) if other is v else k.times(u, k.adjoint(part)))
    return sum(parts[1:], parts[0])


def singular_values(k: Algebra, step: Step) -> Sequence[Any]:
    return (_pull_back_svd(k, step.outputs, step.gradients),)


def _pull_back_pinv(k: Algebra, options: tuple[float, ...], a: Any, x: Any, g: Any) -> Any:
    """At constant rank. A given cutoff may drop more than rounding errors, and then A is first projected to P Pᴴ A."""
    (has_cutoff, cutoff), kept = options, a
    if has_cutoff:
        factors = u, s, _ = svd(a, False, device=k.device, on_error="nan")
        basis = k.where((s > cutoff * s[..., :1])[..., None, :], u)
        kept = k.times(basis, k.times(k.adjoint(basis), a))
    xh, gh = k.adjoint(x), k.adjoint(g)
    left, right = k.times(gh, k.times(x, xh)), k.times(k.times(xh, x), gh)
    of_kept = left - k.times(kept, k.times(x, left)) + right - k.times(k.times(right, x), kept)
    of_kept = of_kept - k.times(xh, k.times(g, xh))
    if not has_cutoff:
        return of_kept
    of_u = k.times(of_kept, k.times(k.adjoint(a), basis)) + k.times(a, k.times(k.adjoint(of_kept), basis))
    return k.times(basis, k.times(k.adjoint(basis), of_kept)) + _pull_back_svd(k, factors, (of_u, None, None))


def pseudo_inverse(k: Algebra, step: Step) -> Sequence[Any]:
    return (_pull_back_pinv(k, step.request.options, step.inputs[0], step.outputs[0], step.gradients[0]),)


def least_squares(k: Algebra, step: Step) -> Sequence[Any]:
    """x = A⁺ b, and the residuals are ‖A x - b‖²."""
    (a, b), x, (of_x, of_residuals, _, of_s) = step.inputs, step.outputs[0], step.gradients
    has_cutoff, cutoff = step.request.options
    of_x, of_a, of_b = k.xp.zeros_like(x) if of_x is None else of_x, k.xp.zeros_like(a), k.xp.zeros_like(b)
    if of_residuals is not None:
        of_b = 2 * (b - k.times(a, x)) * of_residuals[..., None, :]
        of_x, of_a = of_x - k.times(k.adjoint(a), of_b), -k.times(of_b, k.adjoint(x))
    if of_s is not None:
        of_a = of_a + _pull_back_svd(k, svd(a, False, device=k.device, on_error="nan"), (None, of_s, None))
    inverse = pinv(a, cutoff if has_cutoff else None, device=k.device, on_error="nan")
    of_a = of_a + _pull_back_pinv(k, step.request.options, a, inverse, k.times(of_x, k.adjoint(b)))
    return of_a, of_b + k.times(k.adjoint(inverse), of_x)
