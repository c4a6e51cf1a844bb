"""An input array in each framework: its type, device and stream, and how results like it are made.

A framework is never imported here: its arrays can only exist once the caller has imported it.
"""

import sys
from typing import Any

from . import _native
from ._runtime import CPU, context, cuda

FLOATING_TYPES: tuple[str, ...] = ("float32", "float64", "complex64", "complex128")
NARROW_TYPES = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
TYPES = (*FLOATING_TYPES, "int32", *NARROW_TYPES)  # in the order of the C API
REAL_TYPES = {"float32": "float32", "float64": "float64", "complex64": "float32", "complex128": "float64"}
_FROM_ML_DTYPES = NARROW_TYPES[1:]  # NumPy can neither name these by itself nor export them
_NO_SYNCHRONISATION = -1  # DLPack's stream for a consumer that uses the producer's own
_DEFAULT_STREAM = 1


class Source:
    """An input. The methods here serve NumPy."""

    array: Any
    type_name: str
    device = CPU
    stream = 0

    def __init__(self, array: Any) -> None:
        import numpy

        self.module: Any = numpy
        array = numpy.asarray(array)
        self.adopt(array)
        # DLPack has neither a byte order nor strides that are parts of an element.
        size = self.array.itemsize
        is_ragged = size > 0 and any(s % size for s in self.array.strides)
        if self.type_name in TYPES and (is_ragged or not (self.array.dtype.isnative and self.array.flags.aligned)):
            self.array = self.array.astype(self.type_name)

    def adopt(self, array: Any) -> None:
        self.array = array.astype("float64") if array.dtype.kind in "biu" else array
        self.type_name = self.array.dtype.type.__name__

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        return self.module.broadcast_to(self.array.astype(type_name, copy=False), shape)

    def mask(self, flags: Any, shape: tuple[int, ...]) -> Any:
        """Booleans as int32, beside the input."""
        flags = self.beside(flags)
        if not str(flags.dtype).endswith("bool") or tuple(flags.shape[-1:]) != shape[-1:]:
            raise ValueError(f"a mask must have {shape[-1]} booleans, not shape {tuple(flags.shape)} of {flags.dtype}")
        return flags + self.zeros(shape, "int32")

    def beside(self, values: Any) -> Any:
        return self.module.asarray(values)

    def is_capturing(self) -> bool:
        return False

    def export(self, array: Any) -> object:
        if (name := array.dtype.type.__name__) in _FROM_ML_DTYPES:
            return _native.retype(self.export(array.view(f"u{array.itemsize}")), TYPES.index(name))
        return array.__dlpack__(max_version=(1, 0))

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        if type_name in _FROM_ML_DTYPES:
            return self.module.empty(shape, getattr(__import__("ml_dtypes"), type_name))
        return self.module.empty(shape, type_name)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.zeros(shape, type_name)

    def finish(self, results: list[Any]) -> list[Any]:
        return results


class CuPySource(Source):
    def __init__(self, array: Any) -> None:
        self.module = sys.modules["cupy"]
        self.device = cuda(array.device.id)
        with array.device:
            self.adopt(array)
            self._stream = self.module.cuda.get_current_stream()
        self.stream = self._stream.ptr

    def is_capturing(self) -> bool:
        return bool(self._stream.is_capturing())

    def export(self, array: Any) -> object:
        return array.__dlpack__(stream=_NO_SYNCHRONISATION)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        with self.array.device:
            return super().empty(shape, type_name)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        with self.array.device:
            return super().zeros(shape, type_name)


class TorchSource(Source):
    def __init__(self, array: Any) -> None:
        self.module = torch = sys.modules["torch"]
        self.type_name = str(array.dtype).removeprefix("torch.")
        if array.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError("gradients are not supported: pass tensor.detach(), or use torch.no_grad()")
        self.array = array.resolve_conj().resolve_neg() if array.is_conj() or array.is_neg() else array
        self._device = array.device
        if array.is_cuda:
            self.device = cuda(self._device.index)
            self.stream = torch._C._cuda_getCurrentRawStream(self._device.index)  # the public way is ten times slower

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        return self.array.to(getattr(self.module, type_name)).expand(shape)

    def beside(self, values: Any) -> Any:
        return self.module.as_tensor(values, device=self._device)

    def is_capturing(self) -> bool:
        return self.stream != 0 and bool(self.module.cuda.is_current_stream_capturing())

    def export(self, array: Any) -> object:
        return self.module.to_dlpack(array)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.empty(shape, dtype=getattr(self.module, type_name), device=self._device)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.empty(shape, type_name).zero_()


class _Buffer:
    """Memory of our own, handed to a framework whose arrays cannot be written."""

    def __init__(self, capsule: object, dlpack_device: tuple[int, int]) -> None:
        self.capsule = capsule
        self.dlpack_device = dlpack_device

    def __dlpack__(self, **_: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.dlpack_device


class JaxSource(Source):
    """JAX shows its streams to nobody, so work runs on the default stream and is complete when it is handed over."""

    def __init__(self, array: Any) -> None:
        self.module = jax = sys.modules["jax"]
        if isinstance(array, jax.core.Tracer):
            raise NotImplementedError("JAX transformations such as jit, grad and vmap are not supported")
        if array.dtype.kind in "biu":
            array = array.astype("float64" if array.dtype.itemsize == 8 else "float32")
        self.adopt(array)
        self._dlpack_device = array.__dlpack_device__()
        if array.device.platform != "cpu":
            self.device = cuda(self._dlpack_device[1])

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        return self.module.numpy.broadcast_to(self.array.astype(type_name), shape)

    def beside(self, values: Any) -> Any:
        return self.module.numpy.asarray(values, device=self.array.device)

    def export(self, array: Any) -> object:
        if isinstance(array, _Buffer):
            return array.capsule
        return array.__dlpack__(stream=None if self.device == CPU else _DEFAULT_STREAM)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        return _Buffer(_native.allocate(context(self.device), TYPES.index(type_name), shape), self._dlpack_device)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.numpy.zeros(shape, type_name, device=self.array.device)

    def finish(self, results: list[Any]) -> list[Any]:
        _native.wait(context(self.device))
        return [self.module.numpy.from_dlpack(r) if isinstance(r, _Buffer) else r for r in results]


_FRAMEWORKS = (("torch", "Tensor", TorchSource), ("cupy", "ndarray", CuPySource), ("jax", "Array", JaxSource))


def source_of(array: Any, types: tuple[str, ...] = FLOATING_TYPES) -> Source:
    kind: type[Source] = Source
    for module, array_class, source in _FRAMEWORKS:
        if isinstance(array, getattr(sys.modules.get(module), array_class, ())):
            kind = source
            break
    found = kind(array)
    if found.type_name in types:
        return found
    if kind is TorchSource:
        raise TypeError(f"a tensor of {array.dtype} is not supported: convert it, as with .to(torch.float64)")
    raise TypeError(f"the type must be {', '.join(types[:-1])} or {types[-1]}, not {found.type_name}")
