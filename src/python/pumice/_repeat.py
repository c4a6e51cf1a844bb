"""A small call spends most of its time checking arguments, so one that recurs is recorded and then made directly."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from itertools import count
from math import prod
from operator import add, is_, itemgetter
from typing import Any, NamedTuple, TypeVar, cast

from . import _native
from ._frameworks import Source, constant_settings, setting_of
from ._request import Request, journal, spread
from ._runtime import Allocator, per_thread

Function = TypeVar("Function", bound=Callable[..., Any])
Stage = Callable[[Any], Any]
_Match = Callable[[Any, Any], bool]
_MOST_PLANS = 256  # for each routine


class _Plan(NamedTuple):
    """As repeat.c reads it. The pool is the list of the arguments and then the results."""

    call: object
    context: tuple[int, Allocator]
    makers: tuple[Callable[[], Any], ...]  # of the results
    places: tuple[int | None, ...]  # of the call's tensors, in the pool
    stages: tuple[Stage, ...]  # which turn the pool into what is returned


class _UnrepeatableError(Exception):
    pass


def _find(matches: _Match, x: Any, candidates: Sequence[Any]) -> int:
    for place, candidate in enumerate(candidates):
        if matches(x, candidate):
            return place
    raise _UnrepeatableError


def _starts_with(source: Source, x: Any, y: Any) -> bool:
    return type(x) is type(y) and _native.address(source.export(x)) == _native.address(source.export(y))


def _is_all_of(source: Source, x: Any, result: Any) -> bool:
    """Whether it is the result in another shape."""
    is_alike = type(x) is type(result) and x.dtype == result.dtype and prod(x.shape) == prod(result.shape)
    return is_alike and _starts_with(source, x.reshape(-1), result)


def _gathering(returned: Any, arguments: Sequence[Any], results: list[Any], is_all_of: _Match) -> list[Stage]:
    """The stages that build the like of `returned`. Each result is replaced by the view of it that was returned."""
    fields = list(returned) if isinstance(returned, tuple) else [returned]
    constants = [x for x in fields if x is None or isinstance(x, str | bool)]
    others, places, scalars = [*constants, *arguments], [], set()
    for k, x in enumerate(fields):
        if any(x is y for y in others):
            places.append(_find(is_, x, others))
        elif k < len(results) and not results[k].shape and type(x) is getattr(results[k].dtype, "type", None):
            places.append(len(others) + k)  # a scalar of NumPy's, which does not tell where it came from
            scalars.add(k)
        else:
            results[place := _find(is_all_of, x, results)] = x
            places.append(len(others) + place)
    stages: list[Stage] = [partial(add, constants)] if constants else []
    if not isinstance(returned, tuple):
        return [*stages, itemgetter(*places), *[itemgetter(())] * len(scalars)]
    stages.append(itemgetter(*places) if places[1:] else itemgetter(slice(places[0], places[0] + 1)))
    if scalars:
        stages.append(lambda picked: [x[()] if k in scalars else x for k, x in enumerate(picked)])
    return [*stages, partial(tuple.__new__, type(returned))]


def _plan(returned: Any, arguments: Sequence[Any], calls: list[tuple[Request, Source, Any, Any]], marks: int) -> _Plan:
    """If the routine made one native call on views of its arguments, and returned views of its results.

    Where a derivative is taken, they must be the arguments and the results themselves.
    """
    if len(calls) != 1:
        raise _UnrepeatableError
    request, source, inputs, made = calls[0]
    if not all(prod(x.shape) for x in (*made, *inputs) if x is not None):
        raise _UnrepeatableError
    results, starts_with = list(made), partial(_starts_with, source)
    places = [None if x is None else _find(starts_with, x, arguments) for x in inputs]
    stages = _gathering(returned, arguments, results, is_ if marks else partial(_is_all_of, source))
    if marks:
        from ._torch import attaching

        arrays = [x for x in arguments if type(x) is type(made[0])]
        has_twins = any(_find(starts_with, x, arrays) != k for k, x in enumerate(arrays))
        has_views = any(x is not arguments[k] for x, k in zip(inputs, places, strict=True) if k is not None)
        if has_twins or has_views or not any(x.requires_grad for x in made):
            raise _UnrepeatableError
        stages.insert(0, attaching(request, places, len(arguments)))
    return _Plan(
        getattr(_native, request.routine)(None, 0, request.options, request.capsules(source, inputs, made)),
        (request.device_for(source), source.allocator),
        tuple(map(source.maker, results)),
        (*places, *spread(count(len(arguments)), (*request.outputs, not request.raises))),
        tuple(stages),
    )


def repeatable(function: Function) -> Function:
    """For a routine whose native call depends only on the layouts of its arrays and the values of its other arguments.

    Those must be None, numbers or strings. It may reshape its results, but must not compute with them.
    """
    plans: dict[bytes, _Plan | bool] = {}  # True for a call that was seen once, and False for one that has no plan

    def record(key: bytes, marks: int, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if key not in plans:
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plans[key] = True
            return function(*arguments, **options)
        calls: list[Any] = []
        journal.calls = calls
        try:
            returned = function(*arguments, **options)
        finally:
            journal.calls = None
        plans[key] = False
        with suppress(_UnrepeatableError, BufferError):  # the second is for an argument that had to be converted
            plans[key] = _plan(returned, arguments, calls, marks)
        return returned

    def explain(failure: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        journal.failure = failure
        try:
            return function(*arguments, **options)
        finally:
            journal.failure = None

    repeater = function, plans, record, explain, journal, per_thread

    @wraps(function)
    def routine(*arguments: Any, **options: Any) -> Any:
        if arguments and (setting := constant_settings.get(type(arguments[0])) or setting_of(arguments)):
            return _native.repeat(repeater, setting, arguments, options)
        return function(*arguments, **options)

    return cast(Function, routine)
