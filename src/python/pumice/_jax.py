"""Requests in JAX: one primitive, which runs on XLA's own buffers and stream."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ._blocks import Block, BlockSource
from ._derivatives import pull_back, substitute
from ._frameworks import JaxSource
from ._request import Request, spread
from ._rules import Composite
from ._runtime import CPU, cuda

_DLPACK_CPU = 1
_call, _spoil = Primitive("pumice"), Primitive("pumice_spoil")
_call.multiple_results = True


def submit(request: Request, inputs: Sequence[Any]) -> list[Any]:
    present = tuple(x is not None for x in inputs)
    return list(_call.bind(*[x for x in inputs if x is not None], request=request, present=present))


def _block(execution: Any, buffer: Any) -> Block:
    kind, ordinal = buffer.__dlpack_device__()
    place = (CPU, 0) if kind == _DLPACK_CPU else (cuda(ordinal), execution.stream)
    return Block(buffer.__dlpack__(), tuple(buffer.shape), buffer.dtype.name, *place)


def _results(*arrays: Any, request: Request, present: Sequence[bool]) -> list[Any]:
    return [jax.core.ShapedArray(shape, jnp.dtype(name)) for shape, name in request.layouts(spread(arrays, present))]


def _compiled(*arrays: Any, request: Request, present: Sequence[bool]) -> Any:
    def fill(execution: Any, results: Sequence[Any], *buffers: Any) -> None:
        blocks, targets = ([_block(execution, x) for x in some] for some in (buffers, results))
        request.fill(BlockSource(blocks[0]), spread(blocks, present), targets)

    results = _results(*arrays, request=request, present=present)
    if isinstance(request, Composite) and request.runs_user_code:  # which may need JAX, and so the host
        return jax.pure_callback(partial(_eager, request=request, present=present), results, *arrays)
    return buffer_callback(fill, results)(*arrays)


def _eager(*arrays: Any, request: Request, present: Sequence[bool]) -> list[Any]:
    arrays = tuple(map(jnp.asarray, arrays))
    return request.run(JaxSource(arrays[0]), spread(arrays, present))


def _stacked(arrays: Sequence[Any], dimensions: Sequence[int | None]) -> list[Any]:
    size = next(x.shape[d] for x, d in zip(arrays, dimensions, strict=True) if d is not None)
    return [batching.bdim_at_front(x, d, size) for x, d in zip(arrays, dimensions, strict=True)]


def _batched(arrays: Sequence[Any], dimensions: Sequence[int | None], **parameters: Any) -> tuple[Any, list[int]]:
    results = _call.bind(*_stacked(arrays, dimensions), **parameters)
    return results, [0] * len(results)


def _transposed_rule(
    request: Request, inputs: Sequence[Any], results: Sequence[Any], gradients: Sequence[Any], wanted: Sequence[Any]
) -> list[Any]:
    """JAX transposes where the rules take the adjoint."""
    gradients = [None if g is None else jnp.conj(g) for g in gradients]
    found = pull_back(request, inputs, results, gradients, wanted, _spoil.bind)
    return [None if g is None else jnp.conj(g) for g in found]


def _transpose(cotangents: Sequence[Any], *arrays: Any, request: Request, present: Sequence[bool]) -> list[Any]:
    inputs = spread(arrays, present)
    wanted = [x.aval.dtype.name if ad.is_undefined_primal(x) else None for x in inputs]
    known = [None if name or x is None else jnp.asarray(x) for x, name in zip(inputs, wanted, strict=True)]
    gradients = [None if type(g) is ad.Zero or g.dtype.kind in "iV" else jnp.asarray(g) for g in cotangents]
    found = _transposed_rule(request, known, (), gradients, wanted)
    return [g for g, is_present in zip(found, present, strict=True) if is_present]


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, request: Request, present: Sequence[bool]) -> Any:
    inputs = spread([*map(jnp.asarray, arrays)], present)
    changes = {k: dx for k, dx in enumerate(spread(tangents, present)) if dx is not None and type(dx) is not ad.Zero}

    def varied(moving: dict[int, Any]) -> Any:
        return substitute(submit, request, [moving.get(k, x) for k, x in enumerate(inputs)])

    moving = {k: inputs[k] for k in changes}
    if jax.eval_shape(varied, moving):
        return jax.jvp(varied, (moving,), (changes,))
    results = submit(request, inputs)
    wanted = [inputs[k].dtype.name if k in changes else None for k in range(len(inputs))]

    def reverse(gradients: dict[int, Any]) -> dict[int, Any]:
        found = _transposed_rule(request, inputs, results, [*map(gradients.get, range(len(results)))], wanted)
        return {k: jnp.zeros_like(inputs[k]) if found[k] is None else found[k] for k in changes}

    (found,) = jax.linear_transpose(reverse, {k: x for k, x in enumerate(results) if x.dtype != "int32"})(changes)
    return results, [found.get(k, ad.Zero(jax.typeof(x).to_tangent_aval())) for k, x in enumerate(results)]


def _spoilt(mask: Any, x: Any) -> Any:
    return jnp.where(mask & (x != 0), jnp.nan, x)


_call.def_impl(_eager)
_call.def_abstract_eval(_results)
mlir.register_lowering(_call, mlir.lower_fun(_compiled, multiple_results=True))
batching.primitive_batchers[_call] = _batched
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose

_spoil.def_impl(_spoilt)
_spoil.def_abstract_eval(lambda _, x: x)
mlir.register_lowering(_spoil, mlir.lower_fun(_spoilt, multiple_results=False))
batching.primitive_batchers[_spoil] = lambda *arguments: (_spoil.bind(*_stacked(*arguments)), 0)
ad.defjvp(_spoil, None, lambda dx, mask, _: _spoil.bind(mask, dx))
ad.primitive_transposes[_spoil] = lambda g, mask, _: (None, None if type(g) is ad.Zero else _spoil.bind(mask, g))
