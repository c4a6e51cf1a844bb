"""The form of a derivative rule. Only reverse rules are written; forward mode transposes them.

A gradient g of x means that the loss changes by Re tr(gᴴ dx), as in PyTorch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ._algebra import Algebra
from ._frameworks import TYPES, Source, source_of
from ._request import Request, spread

Submit = Callable[[Request, Sequence[Any]], list[Any]]


@dataclass
class Step:
    """A call, as its reverse rule sees it. What is absent or zero is None.

    Where a routine is linear in some inputs, their gradients use neither them nor the outputs, which JAX may withhold.
    """

    request: Request
    inputs: list[Any]
    outputs: list[Any]
    gradients: list[Any]  # of the outputs
    wanted: list[str | None]  # the type of each input whose gradient is asked for


Rule = Callable[[Algebra, Step], Sequence[Any]]
# A request whose rule would lack some outputs is made by other calls. It gives their results, or None.
Substitute = Callable[[Submit, Request, Sequence[Any]], list[Any] | None]


@dataclass(unsafe_hash=True)
class Composite(Request):
    """A request that a Python function answers, for one member at a time, and that brings its own rule."""

    function: Callable[..., Sequence[Any]]
    rule: Rule
    runs_user_code: bool

    def run(self, source: Source, inputs: Sequence[Any]) -> list[Any]:
        import numpy

        inputs = [x if x is None else source.constant(x) for x in inputs]
        places = numpy.ndindex(*inputs[0].shape[:-2])
        members = [self.function(*[x if x is None else x[place] for x in inputs]) for place in places]
        return [
            source_of(source.stacked([*map(source.beside, found)]).reshape(shape), TYPES).expanded(type_name, shape)
            for found, (shape, type_name) in zip(zip(*members, strict=True), self.layouts(inputs), strict=True)
        ]

    def fill(self, source: Source, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        """Only for blocks."""
        for result, found in zip(results, self.run(source, inputs), strict=True):
            result.assign(source.export(found.column()))


def with_outputs(submit: Submit, request: Request, inputs: Sequence[Any], outputs: tuple[Any, ...]) -> list[Any] | None:
    """The request's results, from a call that gives these outputs too."""
    outputs = tuple([own or more for own, more in zip(request.outputs, outputs, strict=True)])
    if outputs == request.outputs:
        return None
    fuller = replace(request, outputs=outputs)
    results = submit(fuller, inputs)
    kept = [x for x, output in zip(spread(results, fuller.outputs), request.outputs, strict=True) if output]
    return kept if request.raises else [*kept, results[-1]]
