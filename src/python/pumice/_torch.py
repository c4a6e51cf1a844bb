"""Requests in PyTorch: an operator for each routine, for tracing, inside a function that autograd and vmap know."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

from ._arguments import type_of
from ._derivatives import RULES, pull_back, substitute
from ._frameworks import TorchSource
from ._repeat import Stage, repeatable
from ._request import Request, spread

_ROUTINES = (*RULES, "schur", "lu_factor", "cond_estimate", "select")
_SCHEMA = (
    "(Tensor[] tensors, bool[] present, float[] options, str types, int[] ranks, SymInt[] lengths, str? device, "
    "bool raises) -> Tensor[]"
)


def _encode(request: Request, inputs: Sequence[Any]) -> tuple[Any, ...]:
    outputs = [output or ((), "") for output in request.outputs]
    return (
        [x for x in inputs if x is not None],
        [x is not None for x in inputs],
        [float(option) for option in request.options],
        ",".join([type_name for _, type_name in outputs]),
        [len(shape) for shape, _ in outputs],
        [length for shape, _ in outputs for length in shape],
        request.device,
        request.raises,
    )


def _decode(routine: str, *arguments: Any) -> tuple[Request, list[Any]]:
    tensors, present, options, types, ranks, lengths, device, raises = arguments
    lengths = iter(lengths)
    shapes = [tuple(next(lengths) for _ in range(rank)) for rank in ranks]
    outputs = tuple((shape, name) if name else None for shape, name in zip(shapes, types.split(","), strict=True))
    return Request(routine, tuple(options), outputs, device, raises), spread(tensors, present)


def _run(request: Request, inputs: Sequence[Any]) -> list[Any]:
    return request.run(TorchSource(inputs[0]), inputs)


def _empty_results(request: Request, inputs: Sequence[Any]) -> list[Any]:
    return [inputs[0].new_empty(shape, dtype=getattr(torch, name)) for shape, name in request.layouts(inputs)]


def _remember(ctx: Any, request: Request, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    ctx.request, ctx.input_count = request, len(inputs)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs, *results)


def _recalled(ctx: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    saved = ctx.saved_tensors
    return saved[: ctx.input_count], saved[ctx.input_count :]


def _pull_back_some(
    request: Request, inputs: Sequence[Any], results: Sequence[Any], wanted: Sequence[Any], gradients: dict[int, Any]
) -> dict[int, Any]:
    """With the gradients by their places, as torch.func takes no None."""
    found = pull_back(request, inputs, results, [*map(gradients.get, range(len(results)))], wanted)
    return {k: g for k, g in enumerate(found) if g is not None}


def _backward(
    request: Request, inputs: Sequence[Any], results: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> list[Any]:
    wanted = [type_of(x) if is_needed else None for x, is_needed in zip(inputs, needs, strict=True)]
    is_batched = torch._C._functorch.is_legacy_batchedtensor
    batched = {k: g for k, g in enumerate(gradients) if g is not None and is_batched(g)}
    if not batched:
        return pull_back(request, inputs, results, gradients, wanted)
    # The older vmap, behind jacobian(vectorize=True) and is_grads_batched, takes no rules; so the newer one stands in.
    reverse = partial(_pull_back_some, request, inputs, results, wanted)
    others = {k: g for k, g in enumerate(gradients) if g is not None}
    stacked = {k: torch._remove_batch_dim(g, 1, 0, 0) for k, g in batched.items()}
    found = torch.func.vmap(lambda some: reverse(others | some))(stacked)
    return [torch._add_batch_dim(found[k], 0, 1) if k in found else None for k in range(len(inputs))]


def _push_forward(ctx: Any, tangents: Sequence[Any]) -> tuple[Any, ...]:
    """The adjoint of the reverse rule, which is linear in its gradients."""
    inputs, results = _recalled(ctx)
    inputs = [x if dx is None else forward_ad.unpack_dual(x).primal for x, dx in zip(inputs, tangents, strict=True)]
    wanted = [None if dx is None else type_of(x) for x, dx in zip(inputs, tangents, strict=True)]
    zeros = {k: torch.zeros_like(x) for k, x in enumerate(results) if x.dtype != torch.int32}
    reached, adjoint = torch.func.vjp(partial(_pull_back_some, ctx.request, inputs, results, wanted), zeros)[:2]
    (changes,) = adjoint({k: tangents[k] for k in reached})
    return tuple(map(changes.get, range(len(results))))


def _register(routine: str) -> None:
    def run(*arguments: Any) -> list[Any]:
        with torch.no_grad():
            return _run(*_decode(routine, *arguments))

    def remember(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        _remember(ctx, *_decode(routine, *inputs), output)

    def backward(ctx: Any, gradients: Sequence[Any]) -> tuple[Any, ...]:
        (inputs, results), needs = _recalled(ctx), iter(ctx.needs_input_grad[0])
        found = _backward(ctx.request, inputs, results, gradients, [x is not None and next(needs) for x in inputs])
        others: list[Any] = [[] if needs == [] else None for needs in ctx.needs_input_grad[1:]]
        return [g for g, x in zip(found, inputs, strict=True) if x is not None], *others

    name = f"pumice::{routine}"
    operator = torch.library.custom_op(name, run, mutates_args=(), schema=_SCHEMA)
    operator.register_fake(lambda *arguments: _empty_results(*_decode(routine, *arguments)))
    operator.register_autograd(backward, setup_context=remember)


for _routine in _ROUTINES:
    _register(_routine)


def _execute(request: Request, inputs: Sequence[Any]) -> tuple[Any, ...]:
    if request.routine in _ROUTINES and (torch._C._len_torch_dispatch_stack() or inputs[0].is_meta):
        return tuple(getattr(torch.ops.pumice, request.routine)(*_encode(request, inputs)))
    return tuple(_run(request, inputs))


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, request: Request, *inputs: Any) -> tuple[Any, ...]:
        results = _execute(request, inputs)
        _TransformedCall.setup_context(ctx, (request, *inputs), results)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return None, *_backward(ctx.request, *_recalled(ctx), gradients, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        with forward_ad._set_fwd_grad_enabled(True):  # for the levels outside this one
            return _push_forward(ctx, tangents)


class _TransformedCall(_Call):
    """The form that torch.func needs, which costs more to apply."""

    @staticmethod
    def forward(request: Request, *inputs: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return _execute(request, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        _remember(ctx, inputs[0], inputs[1:], output)
        ctx.save_for_forward(*inputs[1:], *output)

    @staticmethod
    def vmap(info: Any, dimensions: tuple[Any, ...], request: Request, *inputs: Any) -> tuple[Any, int]:
        stacked = [
            x if x is None else x.expand(info.batch_size, *x.shape) if d is None else x.movedim(d, 0)
            for x, d in zip(inputs, dimensions[1:], strict=True)
        ]
        return tuple(_differentiable(TorchSource(stacked[0]), request, stacked)), 0


class _RepeatedCall(torch.autograd.Function):  # type: ignore[misc]
    """Joins to the graph the results of a call that has been made."""

    @staticmethod
    def forward(ctx: Any, made: tuple[Any, list[Any]], *inputs: Any) -> tuple[Any, ...]:
        ctx.reverse, results = made
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return ctx.reverse(*ctx.saved_tensors, *gradients, *ctx.needs_input_grad)


def attaching(request: Request, places: Sequence[int | None], first_result: int) -> Stage:
    """The stage of a repeated call that gives its results their derivative. The reverse rule is repeated too."""
    inputs, results = len(places), sum(map(bool, (*request.outputs, not request.raises)))

    @repeatable
    def reverse(*given: Any) -> tuple[Any, ...]:
        saved, gradients = given[: inputs + results], given[inputs + results :][:results]
        return None, *_backward(request, saved[:inputs], saved[inputs:], gradients, given[-inputs:])

    def attach(pool: list[Any]) -> list[Any]:
        pool[first_result:] = _RepeatedCall.apply(
            (reverse, pool[first_result:]), *[None if k is None else pool[k] for k in places]
        )
        return pool

    return attach


def _apply(request: Request, inputs: Sequence[Any]) -> list[Any]:
    function: Any = _TransformedCall if torch._C._are_functorch_transforms_active() else _Call
    return list(function.apply(request, *inputs))


def _differentiable(source: TorchSource, request: Request, inputs: Sequence[Any]) -> list[Any]:
    is_differentiated = any(x is not None and source.carries_derivative(x) for x in inputs) or any(
        transform.key() != torch._C._functorch.TransformType.Vmap
        for transform in torch._C._functorch.get_interpreter_stack() or ()
    )
    return (is_differentiated and substitute(_apply, request, inputs)) or _apply(request, inputs)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(routine: str, *arguments: Any) -> list[Any]:
    request, inputs = _decode(routine, *arguments)
    return _differentiable(TorchSource(inputs[0]), request, inputs)


def submit(source: TorchSource, request: Request, inputs: Sequence[Any]) -> list[Any]:
    if any(x is not None and x.layout != torch.strided for x in inputs):
        raise TypeError("a dense tensor is needed here: make it with to_dense(), or see Operator")
    if torch.compiler.is_dynamo_compiling() and request.routine in _ROUTINES:
        return list(call_in_graph(request.routine, *_encode(request, inputs)))
    return _differentiable(source, request, inputs)
