"""The derivatives of eig and eigh. C has the first ones; the higher ones are those of its two linear maps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ._algebra import Algebra
from ._arguments import type_of
from ._eigh import ALL_VALUES, INDEX_RANGE
from ._frameworks import source_of
from ._request import Output, Request, spread
from ._rules import Step, Submit, with_outputs

Options = tuple[float, ...]  # whether the problem is Hermitian, its pencil from 0, and the cluster width
_ABX, _BAX = 1, 2


def _apply(k: Algebra, routine: str, options: Options, outputs: tuple[Output, ...], inputs: Sequence[Any]) -> list[Any]:
    return spread(source_of(inputs[0]).submit(Request(routine, options, outputs, k.device, True), inputs), outputs)


def forward(k: Algebra, options: Options, v: Any, w: Any, changes: Sequence[Any]) -> list[Any]:
    n = v.shape[-1]
    return _apply(k, "eig_forward", options, (((n,), type_of(w)), ((n, n), type_of(v))), (v, w, *changes))


def reverse(
    k: Algebra, options: Options, v: Any, w: Any, gradients: Sequence[Any], types: Sequence[str | None]
) -> list[Any]:
    n = v.shape[-1]
    outputs = tuple([((n, n), name) if name else None for name in types])
    return _apply(k, "eig_reverse", options, outputs, (v, w, *gradients))


def eig_with_vectors(submit: Submit, request: Request, inputs: Sequence[Any]) -> list[Any] | None:
    assert request.outputs[0]
    (n,), type_name = request.outputs[0]
    return with_outputs(submit, request, inputs, (None, None, ((n, n), type_name), None))


def eig(k: Algebra, step: Step) -> Sequence[Any]:
    """A pencil's pairs are those of B⁻¹A, and left vectors are the right ones of the adjoint problem."""
    (a, b), (w, left, right, _), (of_w, of_left, of_right, of_condition) = step.inputs, step.outputs, step.gradients
    if of_condition is not None:
        raise NotImplementedError("pumice.eig_condition has no derivative")
    options = 0, 0, *step.request.options[2:]
    if b is None and of_left is None:
        return reverse(k, options, right, w, (of_w, of_right), (step.wanted[0], None))

    def side(a: Any, b: Any, v: Any, w: Any, gradients: Sequence[Any]) -> list[Any]:
        of_a = reverse(k, options, v, w, gradients, (type_of(w), None))[0]
        if b is None:
            return [of_a]
        of_a = k.solve(b, of_a, "C")
        return [of_a, -k.times(of_a, k.adjoint(k.solve(b, a)))]

    found = side(a, b, right, w, (of_w, of_right))
    if of_left is None:
        return found
    mirrored = side(k.adjoint(a), None if b is None else k.adjoint(b), left, k.conj(w), (None, of_left))
    return [x + k.adjoint(y) for x, y in zip(found, mirrored, strict=True)]


def eigh_whole(submit: Submit, request: Request, inputs: Sequence[Any]) -> list[Any] | None:
    """The derivative of a subset's vectors needs all the others."""
    assert request.outputs[0]
    n, (kind, low, high), (_, vectors, minor) = inputs[0].shape[-1], request.options[3:6], request.outputs
    outputs = ((n,), request.outputs[0][1]), ((n, n), type_of(inputs[0])), minor
    if kind == ALL_VALUES:
        return with_outputs(submit, request, inputs, outputs)
    options = *request.options[:3], ALL_VALUES, 0, 0, *request.options[6:]
    w, v, *rest = submit(replace(request, options=options, outputs=outputs), inputs)
    if kind == INDEX_RANGE:
        subset = [x[..., int(low) : int(high) + 1] for x in (w, v)]
    else:  # a product moves the chosen columns to the front
        k = Algebra(v, request.device)
        values = k.source.constant(w)
        ones = k.xp.ones_like(values)
        places, chosen = k.xp.cumsum(ones, -1), k.where((values > low) & (values <= high), ones)
        moves = k.where(
            k.xp.cumsum(chosen, -1)[..., None] == places[..., None, :], chosen[..., None] * ones[..., None, :]
        )
        is_found = places <= k.xp.sum(chosen, -1)[..., None]
        moved = k.times(w[..., None, :], moves)[..., 0, :], k.times(v, moves)
        subset = [k.where(is_found, moved[0], float("nan")), k.where(is_found[..., None, :], moved[1], float("nan"))]
    return [*subset[: 2 if vectors else 1], *rest]


def eigh(k: Algebra, step: Step) -> Sequence[Any]:
    (w, v, _), (upper, pencil, b_is_cholesky, _, _, _, *width) = step.outputs, step.request.options
    found = reverse(k, (1, pencil, *width), v, w, step.gradients[:2], step.wanted)
    gradients = [None if g is None else k.folded(g, upper) for g in found]
    if b_is_cholesky and step.wanted[1]:
        factor = k.half(step.inputs[1], upper)
        gradients[1] = 2 * k.half(k.times(factor, found[1]) if upper else k.times(found[1], factor), upper)
    return gradients


def _curvature(
    k: Algebra, options: Options, v: Any, w: Any, changes: Sequence[Any], gradients: Sequence[Any]
) -> tuple[Any, Any]:
    """The gradients in v and w of ⟨gradients, forward(changes)⟩.

    forward() solves linear equations in C = V⁻¹ dV, one for each matrix of the problem. With the multiplier K of an
    equation, which reverse() gives, it is enough to differentiate its coefficients.
    """
    is_hermitian, pencil, type_name = options[0], options[1], type_of(v)
    of_matrices = reverse(k, options, v, w, gradients, (type_name, type_name if is_hermitian else None))
    changes = [None if u is None else k.cast(u, type_name) for u in changes]
    dv, dual = forward(k, options, v, w, changes)[1], k.solve(v, k.identity(v), "C")
    turn = k.times(k.adjoint(dv), dual)  # Cᴴ
    if not is_hermitian:  # V⁻¹ dA V + Λ C - C Λ = dΛ, and Re vᴴ dv = 0
        multiplier = k.times(k.adjoint(v), of_matrices[0], dual)
        weighted, change = k.times(dual, multiplier), k.adjoint(changes[0])
        of_v = k.times(change, weighted) - k.times(weighted, k.adjoint(v), change, dual)
        of_v = of_v - k.times(dual, multiplier * k.conj(w[..., None] - w[..., None, :]), turn)
        if gradients[1] is not None:
            of_v = of_v - dv * k.real(k.xp.sum(k.conj(v) * gradients[1], -2))[..., None, :]
        return of_v, k.diagonal(k.times(multiplier, turn) - k.times(turn, multiplier))

    of_v, of_w = 0, None
    for of_matrix, change, is_a in zip(of_matrices, changes, (True, False), strict=True):
        # Vᴴ dA V + Cᴴ Λ + Λ C = dΛ, or in the dual basis Wᴴ dA W - C Λ - Λ Cᴴ = dΛ. B has the identity for Λ.
        is_dual = pencil == (_ABX if is_a else _BAX)
        basis, other = (dual, v) if is_dual else (v, dual)
        multiplier = 2 * k.times(k.adjoint(other), of_matrix, other)
        scaled = (
            multiplier * (-w[..., None, :] if is_dual else w[..., None]) if is_a else multiplier * (1 - 2 * is_dual)
        )
        of_v = of_v - k.times(dual, scaled, turn)
        if change is not None:
            of_basis = k.times(change, basis, multiplier)
            of_v = of_v + (-k.times(dual, k.adjoint(of_basis), dual) if is_dual else of_basis)
        if is_a:
            of_w = k.diagonal(-k.times(turn, multiplier) if is_dual else k.times(multiplier, turn))
    return of_v, of_w


def eig_forward(k: Algebra, step: Step) -> Sequence[Any]:
    (v, w, *changes), options = step.inputs, step.request.options
    curvature = _curvature(k, options, v, w, changes, step.gradients) if any(step.wanted[:2]) else (None, None)
    return *curvature, *(reverse(k, options, v, w, step.gradients, step.wanted[2:]) if any(step.wanted[2:]) else ())


def eig_reverse(k: Algebra, step: Step) -> Sequence[Any]:
    (v, w, *gradients), options = step.inputs, step.request.options
    changes = [k.hermitian(u) if options[0] and u is not None else u for u in step.gradients]
    curvature = _curvature(k, options, v, w, changes, gradients) if any(step.wanted[:2]) else (None, None)
    return *curvature, *(forward(k, options, v, w, changes) if any(step.wanted[2:]) else ())
