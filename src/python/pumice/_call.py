"""What every dense routine does round its native call: devices, outputs, statuses and errors."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Literal

from ._frameworks import FLOATING_TYPES, Source, source_of
from ._runtime import CPU, context, cuda, parse_device

OnError = Literal["raise", "nan"]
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


def pair_of(a: Any, b: Any, b_dimensions: int = 2, types: tuple[str, ...] = FLOATING_TYPES) -> tuple[Source, Any]:
    """Two inputs in one type and with the same batch dimensions: the first as a source, the second as an array."""
    first, second = source_of(a, types), source_of(b, types)
    if type(first) is not type(second) or first.device != second.device:
        raise TypeError("both inputs must be arrays of the same framework on the same device")
    shapes = tuple(first.array.shape), tuple(second.array.shape)
    if len(shapes[0]) < 2 or len(shapes[1]) < b_dimensions:
        raise ValueError(f"the inputs have too few dimensions: their shapes are {shapes[0]} and {shapes[1]}")
    batches = shapes[0][:-2], shapes[1][: len(shapes[1]) - b_dimensions]
    if first.type_name == second.type_name and batches[0] == batches[1]:
        return first, second.array
    import numpy

    type_name, batch = first.type_name, numpy.broadcast_shapes(*batches)
    if type_name != second.type_name:  # float32 holds either half-precision type
        type_name = numpy.result_type(
            *(s.type_name if s.type_name in FLOATING_TYPES else "float32" for s in (first, second))
        ).name
    first = source_of(first.expanded(type_name, batch + shapes[0][-2:]), types)
    return first, second.expanded(type_name, batch + shapes[1][len(batches[1]) :])


def _device_for(source: Source, device: object) -> int:
    if device is None:
        return source.device
    named = parse_device(str(device))
    if named is not None:
        return named
    return cuda(0) if source.device == CPU else source.device


def call(
    routine: Callable[..., tuple[int, int, str] | None],
    options: tuple[float, ...],
    source: Source,
    outputs: Sequence[Output],
    device: object,
    on_error: OnError,
    return_status: bool,
    more_inputs: Sequence[Any] = (),
) -> list[Any]:
    """Returns the wanted outputs, followed by the statuses if they were asked for.

    The routine's tensors are the source, `more_inputs` (arrays like it, or None), the outputs and the statuses.
    """
    if on_error not in ("raise", "nan"):
        raise ValueError(f'on_error must be "raise" or "nan", not {on_error!r}')
    target = context(_device_for(source, device))
    batch = tuple(source.array.shape[:-2])
    raises = on_error == "raise" and not source.is_capturing()
    arrays = [output and source.empty(*output) for output in outputs]
    status = None if raises else source.empty(batch, "int32")
    capsules = [
        None if array is None else source.export(array) for array in (source.array, *more_inputs, *arrays, status)
    ]
    if failure := routine(target, source.stream, options, capsules):
        raise _error(batch, *failure)
    results = [array for array in arrays if array is not None]
    if return_status:
        results.append(source.zeros(batch, "int32") if raises else status)
    return source.finish(results)
