"""One native call as a value, which a framework may record, batch and differentiate before it is run."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from . import _native
from ._runtime import CPU, context, cuda, parse_device

if TYPE_CHECKING:
    from ._frameworks import Source

Output = tuple[tuple[int, ...], str] | None  # shape and type, or not wanted


class Status(IntEnum):
    """The outcome for one matrix."""

    OK = 0
    NOT_FINITE = 1
    NO_CONVERGENCE = 2
    OVERFLOW = 3
    SINGULAR = 4
    NOT_POSITIVE_DEFINITE = 5
    INSEPARABLE = 6


class LinAlgError(ValueError):
    """A matrix failed. `index` is its place in the batch dimensions, and `status` the cause."""

    index: tuple[int, ...]
    status: Status
    minor: int  # from `cholesky`, and of B in `eigh`: the order of the leading minor that is not positive definite


def member_error(batch: tuple[int, ...], flat_index: int, status: int, cause: str) -> LinAlgError:
    index: tuple[int, ...] = ()
    for length in reversed(batch):
        flat_index, position = divmod(flat_index, length)
        index = (position, *index)
    place = f"matrix {index[0] if len(index) == 1 else index} of the batch" if index else "the matrix"
    error = LinAlgError(f"{place} failed: {cause}")
    error.index, error.status = index, Status(status)
    return error


def spread(arrays: Iterable[Any], present: Iterable[object]) -> list[Any]:
    """The arrays in the places that are present, and None in the others."""
    remaining = iter(arrays)
    return [next(remaining, None) if is_present else None for is_present in present]


class _Journal(threading.local):
    calls: list[Any] | None = None  # while this thread records them
    failure: tuple[int, int, str] | None = None  # of the next call, which has been made already


journal = _Journal()


@dataclass(unsafe_hash=True)  # never changed, but a frozen one is slow to make
class Request:
    """The inputs are arrays or None, with the batch dimensions of the first, whose members are matrices.

    The results are the wanted outputs, followed by the statuses unless a failure `raises`.
    """

    routine: str
    options: tuple[float, ...]
    outputs: tuple[Output, ...]  # for one member
    device: str | None
    raises: bool

    def layouts(self, inputs: Sequence[Any]) -> list[tuple[tuple[int, ...], str]]:
        """The shape and type of each result."""
        batch = tuple(inputs[0].shape[:-2])
        wanted = [(batch + output[0], output[1]) for output in self.outputs if output]
        return wanted if self.raises else [*wanted, (batch, "int32")]

    def run(self, source: "Source", inputs: Sequence[Any]) -> list[Any]:
        """On arrays like the source's that have their values."""
        results = [source.empty(*layout) for layout in self.layouts(inputs)]
        self.fill(source, inputs, results)
        if journal.calls is not None:
            journal.calls.append((self, source, inputs, tuple(results)))
        return source.finish(results)

    def capsules(self, source: "Source", inputs: Sequence[Any], results: Sequence[Any]) -> list[object]:
        given = [None if array is None else source.export(array) for array in inputs]
        return given + spread(map(source.export_result, results), (*self.outputs, True))

    def fill(self, source: "Source", inputs: Sequence[Any], results: Sequence[Any]) -> None:
        capsules, target = self.capsules(source, inputs, results), context(self.device_for(source), source.allocator)
        failure, journal.failure = journal.failure, None
        if failure := failure or getattr(_native, self.routine)(target, source.stream, self.options, capsules):
            raise member_error(tuple(inputs[0].shape[:-2]), *failure)

    def device_for(self, source: "Source") -> int:
        if self.device is None:
            return source.device
        named = parse_device(self.device)
        if named is not None:
            return named
        return cuda(0) if source.device == CPU else source.device
