"""Requests in Paddle: a PyLayer in a dynamic graph, and a Python operator in a static one."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.jit.dy2static.py_layer import StaticPyLayerContext

from ._arguments import type_of
from ._derivatives import pull_back, substitute
from ._frameworks import PaddleSource
from ._request import Request, spread


def _run(request: Request, inputs: Sequence[Any]) -> list[Any]:
    with paddle.no_grad():
        return request.run(PaddleSource(inputs[0]), inputs)


def _wanted(inputs: Sequence[Any]) -> list[str | None]:
    return [type_of(x) if x is not None and PaddleSource(x).is_differentiated() else None for x in inputs]


class _Call(paddle.autograd.PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *tensors: Any, call: tuple[Any, ...]) -> tuple[Any, ...]:
        ctx.call = request, present, _ = call
        results = _run(request, spread(tensors, present))
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[x for x in results if type_of(x) == "int32"])
        ctx.save_for_backward(*tensors, *results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        (request, present, wanted), saved = ctx.call, ctx.saved_tensor()
        inputs, results = spread(saved, present), saved[sum(present) :]
        found = zip(pull_back(request, inputs, results, gradients, wanted), inputs, wanted, strict=True)
        return tuple(paddle.zeros_like(x) if g is None and name else g for g, x, name in found if x is not None)


def _as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _static_results(request: Request, inputs: Sequence[Any]) -> list[Any]:
    """Paddle wants named parameters, and tells operators apart by the constant ones."""
    present, layouts = [x is not None for x in inputs], request.layouts(inputs)
    tensors = [x for x in inputs if x is not None]

    def run(x0: Any, x1: Any = None, x2: Any = None, x3: Any = None, key: str = "") -> Any:
        results = _run(request, spread((x0, x1, x2, x3), present))
        return tuple(results) if len(results) > 1 else results[0]

    def describe(x0: Any, x1: Any = None, x2: Any = None, x3: Any = None, key: str = "") -> Any:
        results = [paddle.static.MetaTensor(shape=list(shape), dtype=getattr(paddle, name)) for shape, name in layouts]
        return tuple(results) if len(results) > 1 else results[0]

    operator = paddle.static.register_op(
        run,
        name=f"pumice_{request.routine}",
        infer_meta=describe,
        input_names=[f"x{k}" for k in range(len(tensors))],
        output_names=[f"y{k}" for k in range(len(layouts))],
    )
    return _as_list(operator(*tensors, key=repr((request, present, layouts))))


def _apply(request: Request, inputs: Sequence[Any]) -> list[Any]:
    tensors, present, wanted = [x for x in inputs if x is not None], [x is not None for x in inputs], _wanted(inputs)
    if paddle.in_dynamic_mode():
        return list(_Call.apply(*tensors, call=(request, present, wanted))) if any(wanted) else _run(request, inputs)
    if not any(wanted):
        return _static_results(request, inputs)
    ctx = StaticPyLayerContext()
    ctx.call = request, present, wanted

    def forward(*_: Any) -> list[Any]:
        results = _static_results(request, inputs)
        ctx.save_for_backward(*tensors, *results)
        for x in results:
            x.stop_gradient = type_of(x) == "int32"
        return results

    def backward(*gradients: Any) -> tuple[Any, ...]:
        with paddle.no_grad():
            return _Call.backward(ctx, *gradients)

    return _as_list(paddle.static.nn.static_pylayer(forward, tensors, backward))


def submit(request: Request, inputs: Sequence[Any]) -> list[Any]:
    return (any(_wanted(inputs)) and substitute(_apply, request, inputs)) or _apply(request, inputs)
