"""What every dense routine does round its native call: devices, outputs, statuses and errors."""

from collections.abc import Sequence
from typing import Any, Literal

from ._frameworks import COMPLEX_TYPES, FLOATING_TYPES, JaxSource, Source, source_of
from ._request import Output, Request

OnError = Literal["raise", "nan"]
_WITHOUT_STATUSES = ("matmul", "convert", "select")


def square_shape(source: Source) -> tuple[int, ...]:
    shape = tuple(source.array.shape)
    if len(shape) < 2:
        raise ValueError(f"the input must have at least two dimensions, but has {len(shape)} (shape {shape})")
    if shape[-1] != shape[-2]:
        raise ValueError(f"the input must be square, but its matrices are {shape[-2]} x {shape[-1]}")
    return shape


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """NumPy's rule, for lengths that may be symbols."""
    extra = len(second) - len(first)
    lengths = list(zip((1,) * extra + first, (1,) * -extra + second, strict=True))
    if any(m != n and m != 1 and n != 1 for m, n in lengths):
        raise ValueError(f"the batch dimensions {first} and {second} cannot be broadcast")
    return tuple([n if m == 1 else m for m, n in lengths])


def pair_of(a: Any, b: Any, b_dimensions: int = 2, types: tuple[str, ...] = FLOATING_TYPES) -> tuple[Source, Any]:
    """Two inputs in one type and with the same batch dimensions: the first as a source, the second as an array."""
    first, second = source_of(a, types), source_of(b, types)
    if (type(first), type(second)) in (
        (Source, JaxSource),
        (JaxSource, Source),
    ):  # JAX takes NumPy's arrays for its own
        like = first if type(first) is JaxSource else second
        first, second = (source_of(like.beside(x.array), types) if type(x) is Source else x for x in (first, second))
    if not first.is_beside(second):
        raise TypeError("both inputs must be arrays of the same framework on the same device")
    shapes = tuple(first.array.shape), tuple(second.array.shape)
    if len(shapes[0]) < 2 or len(shapes[1]) < b_dimensions:
        raise ValueError(f"the inputs have too few dimensions: their shapes are {shapes[0]} and {shapes[1]}")
    batches = shapes[0][:-2], shapes[1][: len(shapes[1]) - b_dimensions]
    if first.type_name == second.type_name and batches[0] == batches[1]:
        return first, second.array
    type_name, batch = first.type_name, _broadcast(*batches)
    if type_name != second.type_name:  # float32 holds either half-precision type
        names = type_name, second.type_name
        type_name = "float64" if "float64" in names or "complex128" in names else "float32"
        type_name = COMPLEX_TYPES[type_name] if "complex64" in names or "complex128" in names else type_name
    first = source_of(first.expanded(type_name, batch + shapes[0][-2:]), types)
    return first, second.expanded(type_name, batch + shapes[1][len(batches[1]) :])


def call(
    routine: str,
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
    inputs, batch = (source.array, *more_inputs), tuple(source.array.shape[:-2])
    raises = routine in _WITHOUT_STATUSES or (on_error == "raise" and not source.is_recording(inputs))
    members = tuple([output and (output[0][len(batch) :], output[1]) for output in outputs])
    request = Request(routine, options, members, None if device is None else str(device), raises)
    results = source.submit(request, inputs)
    if raises:
        return [*results, source.zeros(batch, "int32")] if return_status else results
    return results if return_status else results[:-1]
