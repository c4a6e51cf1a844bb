"""The derivatives of products, solves and factorisations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ._algebra import Algebra
from ._arguments import type_of
from ._factor import inv, tri_inv
from ._frameworks import source_of
from ._matmul import matmul
from ._request import Request
from ._rules import Step, Submit

_PLAIN, _TRANSPOSED, _ADJOINT = range(3)  # as in the C API


def convert(k: Algebra, step: Step) -> Sequence[Any]:
    return step.gradients


def product(k: Algebra, step: Step) -> Sequence[Any]:
    (a, b), (g,), (real, imaginary, _, _, conj_a, conj_b) = step.inputs, step.gradients, step.request.options
    alpha = complex(real, -imaginary)
    of_a = matmul(g, b.mT, alpha=alpha, conj_b=not conj_b, device=k.device) if step.wanted[0] else None
    of_b = matmul(a.mT, g, alpha=alpha, conj_a=not conj_a, device=k.device) if step.wanted[1] else None
    return [k.conj(x) if conjugates and x is not None else x for x, conjugates in ((of_a, conj_a), (of_b, conj_b))]


def solve(k: Algebra, step: Step) -> Sequence[Any]:
    """Also of lu_solve, whose factors stand for its `a`."""
    (a, _, *factors), (g, _), (*how, form) = step.inputs, step.gradients, step.request.options
    if g is None:
        return ()
    options = *how, _ADJOINT if form == _PLAIN else _PLAIN
    adjoint = replace(step.request, options=options, outputs=(step.request.outputs[0], None), raises=False)
    conj = k.conj if form == _TRANSPOSED else lambda x: x
    of_b = conj(source_of(a).submit(adjoint, (a, conj(g), *factors))[0])
    if not step.wanted[0]:
        return None, of_b
    of_a = -k.times(of_b, k.adjoint(step.outputs[0]))
    of_a = of_a if form == _PLAIN else of_a.mT if form == _TRANSPOSED else k.adjoint(of_a)
    _, is_definite, upper = how
    return k.folded(of_a, upper) if is_definite else of_a, of_b


def constant_factors(submit: Submit, request: Request, inputs: Sequence[Any]) -> list[Any] | None:
    """lu_solve's derivative goes straight to the factors' `a`."""
    return submit(request, [source_of(inputs[0]).constant(inputs[0])])


def inverse(k: Algebra, step: Step) -> Sequence[Any]:
    x = k.adjoint(step.outputs[0])
    return (-k.times(x, step.gradients[0], x),)


def triangular_inverse(k: Algebra, step: Step) -> Sequence[Any]:
    upper, is_unit = step.request.options
    return (k.half(inverse(k, step)[0], upper, strict=bool(is_unit)),)


def slogdet(k: Algebra, step: Step) -> Sequence[Any]:
    (a,), (sign, _), (of_sign, weight) = step.inputs, step.outputs, step.gradients
    if of_sign is not None and "complex" in type_of(sign):
        turn = k.cast(k.xp.imag(k.conj(sign) * of_sign), type_of(sign)) * 1j
        weight = turn if weight is None else turn + weight
    if weight is None:
        return ()
    return (weight[..., None, None] * k.adjoint(inv(a, device=k.device, on_error="nan")),)


def cholesky(k: Algebra, step: Step) -> Sequence[Any]:
    (upper,) = step.request.options
    factor, g = (k.adjoint(x) if upper else x for x in (step.outputs[0], step.gradients[0]))
    x = tri_inv(factor, device=k.device, on_error="nan")
    return (k.folded(k.times(k.adjoint(x), k.mirrored(k.times(k.adjoint(factor), g)), x) / 2, upper),)


def qr(k: Algebra, step: Step) -> Sequence[Any]:
    """A wide A is [X Y] with a square X. Then X = Q R₁, and R₂ = Qᴴ Y."""
    q, r = step.outputs
    of_q, of_r = (k.xp.zeros_like(x) if g is None else g for x, g in zip(step.outputs, step.gradients, strict=True))
    rank, of_rest = q.shape[-1], None
    if r.shape[-1] > rank:
        of_q = of_q + k.times(step.inputs[0][..., rank:], k.adjoint(of_r[..., rank:]))
        of_rest, r, of_r = k.times(q, of_r[..., rank:]), r[..., :rank], of_r[..., :rank]
    inner = k.mirrored(k.times(r, k.adjoint(of_r)) - k.times(k.adjoint(of_q), q))
    of_a = k.times(of_q + k.times(q, inner), k.adjoint(tri_inv(r, lower=False, device=k.device, on_error="nan")))
    return (of_a if of_rest is None else k.xp.concat([of_a, of_rest], axis=-1),)
