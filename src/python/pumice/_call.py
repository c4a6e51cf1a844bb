"""What every dense routine does round its native call: devices, outputs, statuses and errors."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Literal

from ._frameworks import Source
from ._runtime import CPU, context, cuda, parse_device

OnError = Literal["raise", "nan"]
Output = tuple[tuple[int, ...], str] | None  # shape and type, or not wanted


class Status(IntEnum):
    """The outcome for one matrix."""

    OK = 0
    NOT_FINITE = 1
    NO_CONVERGENCE = 2
    OVERFLOW = 3


class LinAlgError(ValueError):
    """A matrix failed. `index` is its place in the batch dimensions, and `status` the cause."""

    index: tuple[int, ...]
    status: Status


def _error(batch: tuple[int, ...], flat_index: int, status: int, cause: str) -> LinAlgError:
    index: tuple[int, ...] = ()
    for length in reversed(batch):
        flat_index, position = divmod(flat_index, length)
        index = (position, *index)
    place = f"matrix {index[0] if len(index) == 1 else index} of the batch" if index else "the matrix"
    error = LinAlgError(f"{place} failed: {cause}")
    error.index, error.status = index, Status(status)
    return error


def square_shape(source: Source) -> tuple[int, ...]:
    shape = tuple(source.array.shape)
    if len(shape) < 2:
        raise ValueError(f"the input must have at least two dimensions, but has {len(shape)} (shape {shape})")
    if shape[-1] != shape[-2]:
        raise ValueError(f"the input must be square, but its matrices are {shape[-2]} x {shape[-1]}")
    return shape


def _device_for(source: Source, device: object) -> int:
    if device is None:
        return source.device
    named = parse_device(str(device))
    if named is not None:
        return named
    return cuda(0) if source.device == CPU else source.device


def call(
    routine: Callable[..., tuple[int, int, str] | None],
    option: int,
    source: Source,
    outputs: Sequence[Output],
    device: object,
    on_error: OnError,
    return_status: bool,
) -> list[Any]:
    """Returns the wanted outputs, followed by the statuses if they were asked for."""
    if on_error not in ("raise", "nan"):
        raise ValueError(f'on_error must be "raise" or "nan", not {on_error!r}')
    target = context(_device_for(source, device))
    batch = tuple(source.array.shape[:-2])
    raises = on_error == "raise" and not source.is_capturing()
    arrays = [output and source.empty(*output) for output in outputs]
    status = None if raises else source.empty(batch, "int32")
    capsules = [None if array is None else source.export(array) for array in (source.array, *arrays, status)]
    if failure := routine(target, source.stream, option, *capsules):
        raise _error(batch, *failure)
    results = [array for array in arrays if array is not None]
    if return_status:
        results.append(source.zeros(batch, "int32") if raises else status)
    return source.finish(results)
