"""The table of derivative rules, through which every framework applies them."""

from collections.abc import Callable, Sequence
from typing import Any

from . import _eig_rules, _factor_rules, _svd_rules
from ._algebra import Algebra
from ._arguments import type_of
from ._request import Request, spread
from ._rules import Composite, Rule, Step, Submit, Substitute

# NaN where the mask holds and the array is not zero. It counts as linear.
Spoil = Callable[[Any, Any], Any]

RULES: dict[str, Rule] = {
    "eig": _eig_rules.eig,
    "eigh": _eig_rules.eigh,
    "eig_forward": _eig_rules.eig_forward,
    "eig_reverse": _eig_rules.eig_reverse,
    "svd": _svd_rules.singular_values,
    "pinv": _svd_rules.pseudo_inverse,
    "lstsq": _svd_rules.least_squares,
    "solve": _factor_rules.solve,
    "lu_solve": _factor_rules.solve,
    "inv": _factor_rules.inverse,
    "tri_inv": _factor_rules.triangular_inverse,
    "slogdet": _factor_rules.slogdet,
    "cholesky": _factor_rules.cholesky,
    "qr": _factor_rules.qr,
    "matmul": _factor_rules.product,
    "convert": _factor_rules.convert,
}
_SUBSTITUTES: dict[str, Substitute] = {
    "eig": _eig_rules.eig_with_vectors,
    "eigh": _eig_rules.eigh_whole,
    "svd": _svd_rules.svd_with_vectors,
    "lu_factor": _factor_rules.constant_factors,
}


def substitute(submit: Submit, request: Request, inputs: Sequence[Any]) -> list[Any] | None:
    """The results of a request that is being differentiated, if other calls must give them."""
    return _SUBSTITUTES[request.routine](submit, request, inputs) if request.routine in _SUBSTITUTES else None


def _guarded(k: Algebra, step: Step, failed: Any, spoil: Spoil | None) -> Step:
    """Gives failed members harmless values, so that their gradient is zero for a zero cotangent and else NaN."""

    def mask(x: Any) -> Any:
        return k.xp.broadcast_to(failed[(..., *(None,) * (x.ndim - failed.ndim))], x.shape)

    def harmless(x: Any) -> Any:
        if x is None or type_of(x) == "int32":
            return x
        return k.xp.where(mask(x), k.identity(x) if x.ndim - failed.ndim == 2 else k.xp.ones_like(x), x)

    def spoilt(g: Any) -> Any:
        return spoil(mask(g), g) if spoil else k.where(~(mask(g) & (g != 0)), g, float("nan"))

    gradients = [None if g is None else spoilt(g) for g in step.gradients]
    return Step(step.request, [*map(harmless, step.inputs)], [*map(harmless, step.outputs)], gradients, step.wanted)


def pull_back(
    request: Request,
    inputs: Sequence[Any],
    results: Sequence[Any],
    gradients: Sequence[Any],
    wanted: Sequence[str | None],
    spoil: Spoil | None = None,
) -> list[Any]:
    """The gradients of the wanted inputs, from those of the results."""
    rule = request.rule if isinstance(request, Composite) else RULES.get(request.routine)
    if rule is None:
        raise NotImplementedError(f"pumice.{request.routine} has no derivative")
    gradients = [
        None if output is None or output[1] == "int32" else g
        for g, output in zip(spread(gradients, request.outputs), request.outputs, strict=True)
    ]
    given = [g for g in gradients if g is not None]
    if not given:
        return [None] * len(inputs)
    k = Algebra(given[0], request.device)
    step = Step(request, [*inputs], spread(results, request.outputs), gradients, [*wanted])
    is_guarded_in_c = request.routine in ("eig", "eigh") and inputs[1] is None
    if request.routine == "slogdet":  # singular is no failure there, but has no derivative either
        step = _guarded(k, step, ~k.xp.isfinite(results[1]), spoil)
    elif results and not request.raises and not is_guarded_in_c:
        step = _guarded(k, step, results[-1] != 0, spoil)
    found = [*rule(k, step), *[None] * len(inputs)]
    return [k.cast(g, name) if name and g is not None else None for g, name in zip(found, wanted, strict=False)]
