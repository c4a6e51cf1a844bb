"""A small call spends most of its time checking arguments, so one that recurs is recorded and then made directly."""

from collections.abc import Callable
from functools import partial, wraps
from itertools import count
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, cast

from . import _native
from ._frameworks import Source, plain_source
from ._request import Request, journal, spread
from ._runtime import context

Function = TypeVar("Function", bound=Callable[..., Any])
_Key = tuple[type, bytes | None]
_MOST_PLANS = 256  # for each routine


class _Plan(NamedTuple):
    call: object
    device: int
    makers: tuple[Callable[[], Any], ...]  # of the results
    places: tuple[int | None, ...]  # of the call's tensors, among the arguments and then the results
    gather: Callable[[list[Any]], Any]


def _is_all_of(source: Source, returned: Any, result: Any) -> bool:
    """Whether it is the result in another shape, or the NumPy scalar that the result holds."""
    if not hasattr(returned, "dtype") or returned.dtype != result.dtype or prod(returned.shape) != prod(result.shape):
        return False
    if type(returned) is not type(result):
        return not result.shape
    return _native.address(source.export(returned.reshape(-1))) == _native.address(source.export(result))


def _gatherer(returned: Any, kind: type, made: int) -> Callable[[list[Any]], Any]:
    """What builds the like of `returned` from that many results, whose last may be statuses that it leaves out."""
    is_tuple = isinstance(returned, tuple)
    gather: Callable[[list[Any]], Any] = partial(tuple.__new__, type(returned)) if is_tuple else itemgetter(0)
    are_arrays = [type(x) is kind for x in (returned if is_tuple else [returned])]
    if are_arrays == [True] * made:
        return gather
    return lambda results: gather([x if is_array else x[()] for x, is_array in zip(results, are_arrays, strict=False)])


def _plan(returned: Any, arguments: tuple[Any, ...], calls: list[tuple[Request, Source, Any, Any]]) -> _Plan | None:
    """None unless the routine made one native call on views of its arguments, and returned just its results."""
    fields = list(returned) if isinstance(returned, tuple) else [returned]
    if len(calls) != 1:
        return None
    request, source, inputs, results = calls[0]
    if not request.raises and len(fields) == len(results) - 1:
        fields.append(results[-1])
    if len(fields) != len(results) or not all(prod(x.shape) for x in (*results, *inputs) if x is not None):
        return None
    kind = type(results[0])
    addresses = [_native.address(source.export(x)) if type(x) is kind else 0 for x in arguments]
    wanted = [None if x is None else _native.address(source.export(x)) for x in inputs]
    if not set(wanted) <= {None, *addresses} or not all(map(partial(_is_all_of, source), fields, results)):
        return None
    places = [None if address is None else addresses.index(address) for address in wanted]
    return _Plan(
        getattr(_native, request.routine)(None, 0, request.options, request.capsules(source, inputs, results)),
        request.device_for(source),
        tuple(source.maker(tuple(x.shape), x.dtype) for x in fields),
        (*places, *spread(count(len(arguments)), (*request.outputs, not request.raises))),
        _gatherer(returned, kind, len(results)),
    )


def repeatable(function: Function) -> Function:
    """For a routine whose native call depends only on the layouts of its arrays and the values of its other arguments.

    Those must be None, numbers or strings. It may reshape its results, but must not compute with them.
    """
    plans: dict[_Key, _Plan | None] = {}
    seen: set[_Key] = set()

    def record(key: _Key, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if len(seen) == _MOST_PLANS:
            seen.clear()
            plans.clear()
        if key not in seen:
            seen.add(key)
            return function(*arguments, **options)
        calls: list[Any] = []
        journal.calls = calls
        try:
            returned = function(*arguments, **options)
        finally:
            journal.calls = None
        plans[key] = _plan(returned, arguments, calls)
        return returned

    @wraps(function)
    def routine(*arguments: Any, **options: Any) -> Any:
        source = plain_source(arguments)
        capsules = source and source.export_plain(arguments)
        if not source or not capsules or journal.calls is not None:
            return function(*arguments, **options)
        key = type(source), _native.signature(capsules, options)
        if plan := plans.get(key):
            call, device, makers, places, gather = plan
            target = context(device, source.allocator)
            if results := _native.repeat(call, target, source.stream, places, capsules, makers, source.export_result):
                return gather(results)
        elif key[1] and key not in plans:
            return record(key, arguments, options)
        return function(*arguments, **options)  # which also explains a failure

    return cast(Function, routine)
