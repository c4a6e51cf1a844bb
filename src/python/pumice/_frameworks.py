"""An input array in each framework: its type, device and stream, how results like it are made, and who runs a call.

A framework is never imported here: its arrays can only exist once the caller has imported it.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from types import SimpleNamespace
from typing import Any

from . import _native
from ._request import Request
from ._runtime import CPU, Allocator, context, cuda

FLOATING_TYPES: tuple[str, ...] = ("float32", "float64", "complex64", "complex128")
NARROW_TYPES = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
TYPES = (*FLOATING_TYPES, "int32", *NARROW_TYPES)  # in the order of the C API
REAL_TYPES = {"float32": "float32", "float64": "float64", "complex64": "float32", "complex128": "float64"}
COMPLEX_TYPES = {name: "complex64" if real == "float32" else "complex128" for name, real in REAL_TYPES.items()}
_FROM_ML_DTYPES = NARROW_TYPES[1:]  # NumPy can neither name these by itself nor export them
_NO_SYNCHRONISATION = -1  # DLPack's stream for a consumer that uses the producer's own
_DEFAULT_STREAM = 1
_NO_DERIVATIVE = "this routine cannot be differentiated or traced: give it plain arrays, as with detach()"
_export_from_cupy = methodcaller("__dlpack__", stream=_NO_SYNCHRONISATION)
# Of a call that may be repeated: the class of its arrays, their export unless they are NumPy's, the stream, and a bit
# for each array that autograd follows.
Setting = tuple[type, Callable[[Any], object] | None, int, int]
constant_settings: dict[type, Setting] = {}


class Source:
    """An input. The methods here serve NumPy."""

    array: Any
    type_name: str
    device = CPU
    stream = 0
    allocator: Allocator = ()
    is_writable = True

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

    def stacked(self, arrays: Sequence[Any]) -> Any:
        return self.module.stack(arrays)

    def is_beside(self, other: "Source") -> bool:
        return type(self) is type(other) and self.device == other.device

    def is_recording(self, inputs: Sequence[Any]) -> bool:
        """Whether a call on these arrays is being captured or traced, so that it can neither wait nor raise."""
        return False

    def has_values(self) -> bool:
        return not self.is_recording((self.array,))

    def is_differentiated(self) -> bool:
        """Whether a derivative may be taken through the input."""
        return False

    def constant(self, array: Any) -> Any:
        """The same values, without a derivative."""
        return array

    def submit(self, request: Request, inputs: Sequence[Any]) -> list[Any]:
        return request.run(self, inputs)

    def export(self, array: Any) -> object:
        if array.itemsize < 4 and (name := array.dtype.type.__name__) in _FROM_ML_DTYPES:
            return _native.retype(self.export(array.view(f"u{array.itemsize}")), TYPES.index(name))
        return array.__dlpack__(max_version=(1, 0))

    def export_result(self, array: Any) -> object:
        """Of an array from `empty`."""
        return self.export(array)

    def maker(self, like: Any) -> Callable[[], Any]:
        """Of empty arrays like a result, for calls that have a `Setting`."""
        return partial(self.module.empty, like.shape, like.dtype)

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

    def is_recording(self, inputs: Sequence[Any]) -> bool:
        return bool(self._stream.is_capturing())

    def export(self, array: Any) -> object:
        return _export_from_cupy(array)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        with self.array.device:
            return super().empty(shape, type_name)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        with self.array.device:
            return super().zeros(shape, type_name)


def _is_intercepted(torch: Any) -> bool:
    """Whether PyTorch is compiling, transforming or watching its operators."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    )


class TorchSource(Source):
    def __init__(self, array: Any) -> None:
        self.module = torch = sys.modules["torch"]
        self.type_name = str(array.dtype).removeprefix("torch.")
        self.array, self._device = array, array.device
        self._is_compiling = torch.compiler.is_compiling()
        self._is_transformed = self._is_compiling or torch._C._are_functorch_transforms_active()
        self._has_grad = torch.is_grad_enabled()
        self._has_duals = torch.autograd.forward_ad._current_level >= 0 and not self._is_transformed
        if array.is_cuda:
            self.device = cuda(self._device.index)
        if array.is_cuda and not self._is_compiling:  # the public ways are ten times slower
            self.stream = torch._C._cuda_getCurrentRawStream(self._device.index)
            self.allocator = (
                torch._C._cuda_cudaCachingAllocator_raw_alloc,
                torch._C._cuda_cudaCachingAllocator_raw_delete,
            )

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        return self.array.to(getattr(self.module, type_name)).expand(shape)

    def beside(self, values: Any) -> Any:
        return self.module.as_tensor(values, device=self._device)

    def is_recording(self, inputs: Sequence[Any]) -> bool:
        return self._is_transformed or (self.stream != 0 and self.module.cuda.is_current_stream_capturing())

    def carries_derivative(self, array: Any) -> bool:
        if self._has_grad and array.requires_grad:
            return True
        return self._has_duals and self.module.autograd.forward_ad.unpack_dual(array).tangent is not None

    def is_differentiated(self) -> bool:
        return (self._is_transformed and not self._is_compiling) or self.carries_derivative(self.array)

    def constant(self, array: Any) -> Any:
        return array.detach()

    def are_plain(self, inputs: Sequence[Any]) -> bool:
        """Whether PyTorch has no interest in a call on them. A batched or wrapped tensor has no storage."""
        if _is_intercepted(self.module) or self.array.is_meta:
            return False
        for x in inputs:
            if x is not None and (not self.module._C._has_storage(x) or self.carries_derivative(x)):
                return False
        return True

    def submit(self, request: Request, inputs: Sequence[Any]) -> list[Any]:
        if self.are_plain(inputs):
            return request.run(self, inputs)
        from . import _torch

        return _torch.submit(self, request, inputs)

    def export(self, array: Any) -> object:
        if self.carries_derivative(array):
            raise NotImplementedError(_NO_DERIVATIVE)
        return self.module.to_dlpack(array.resolve_conj().resolve_neg() if array.is_conj() or array.is_neg() else array)

    def export_result(self, array: Any) -> object:
        return self.module.to_dlpack(array)

    def maker(self, like: Any) -> Callable[[], Any]:
        return partial(
            self.module.empty_strided, tuple(like.shape), like.stride(), dtype=like.dtype, device=like.device
        )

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
    """Outside a transformation JAX shows no stream, so work runs on the default one, and is waited for."""

    is_writable = False

    def __init__(self, array: Any) -> None:
        self.module = jax = sys.modules["jax"]
        self._tracer = jax.core.Tracer
        if array.dtype.kind in "biu":
            array = array.astype("float64" if array.dtype.itemsize == 8 else "float32")
        self.adopt(array)
        self._place = None if isinstance(array, self._tracer) else array.device
        self._dlpack_device = array.__dlpack_device__() if self._place else (0, 0)
        if self._place and self._place.platform != "cpu":
            self.device = cuda(self._dlpack_device[1])

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        return self.module.numpy.broadcast_to(self.array.astype(type_name), shape)

    def beside(self, values: Any) -> Any:
        return self.module.numpy.asarray(values, device=self._place)

    def stacked(self, arrays: Sequence[Any]) -> Any:
        return self.module.numpy.stack(arrays)

    def is_beside(self, other: Source) -> bool:
        return type(other) is JaxSource and (
            self.device == other.device or self.is_recording((self.array, other.array))
        )

    def is_recording(self, inputs: Sequence[Any]) -> bool:
        return any(isinstance(x, self._tracer) for x in inputs)

    def is_differentiated(self) -> bool:
        return not self.has_values()

    def constant(self, array: Any) -> Any:
        return self.module.lax.stop_gradient(array)

    def submit(self, request: Request, inputs: Sequence[Any]) -> list[Any]:
        if not self.is_recording(inputs):
            return request.run(self, inputs)
        from . import _jax

        return _jax.submit(request, inputs)

    def export(self, array: Any) -> object:
        if isinstance(array, _Buffer):
            return array.capsule
        if isinstance(array, self._tracer):
            raise NotImplementedError(_NO_DERIVATIVE)
        return array.__dlpack__(stream=None if self.device == CPU else _DEFAULT_STREAM)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        return _Buffer(_native.allocate(context(self.device), TYPES.index(type_name), shape), self._dlpack_device)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.numpy.zeros(shape, type_name, device=self._place)

    def finish(self, results: list[Any]) -> list[Any]:
        _native.wait(context(self.device))
        return [self.module.numpy.from_dlpack(r) if isinstance(r, _Buffer) else r for r in results]


class PaddleSource(Source):
    is_writable = False

    def __init__(self, array: Any) -> None:
        self.module = paddle = sys.modules["paddle"]
        self.array, self.type_name = array, array.dtype.name.lower()
        self._place = array.place if paddle.in_dynamic_mode() else None
        if self._place is not None and self._place.is_gpu_place():
            self.device = cuda(array.place.gpu_device_id())
            self.stream = paddle.device.current_stream(array.place).stream_base.cuda_stream

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        array = self.array.astype(type_name)
        return array if tuple(array.shape) == shape else array.expand(shape)

    def beside(self, values: Any) -> Any:
        return values if kind_of(values) is PaddleSource else self.module.to_tensor(values, place=self._place)

    def is_recording(self, inputs: Sequence[Any]) -> bool:
        return not self.module.in_dynamic_mode()

    def is_differentiated(self) -> bool:
        return not self.array.stop_gradient and self.module.is_grad_enabled()

    def constant(self, array: Any) -> Any:
        copy = array.detach() if self.has_values() else self.module.assign(array)  # a static detach() cannot be run
        copy.stop_gradient = True
        return copy

    def submit(self, request: Request, inputs: Sequence[Any]) -> list[Any]:
        from . import _paddle

        return _paddle.submit(request, inputs)

    def export(self, array: Any) -> object:
        if not self.has_values() or PaddleSource(array).is_differentiated():
            raise NotImplementedError(_NO_DERIVATIVE)
        return self.module.utils.dlpack.to_dlpack(array)

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.empty(shape, type_name, device=self._place)

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.zeros(shape, type_name, device=self._place)


class DaskSource(Source):
    is_writable = False

    def __init__(self, array: Any) -> None:
        self.module = sys.modules["dask.array"]
        self.adopt(array)

    def expanded(self, type_name: str, shape: tuple[int, ...]) -> Any:
        return self.module.broadcast_to(self.array.astype(type_name), shape)

    def has_values(self) -> bool:
        return False

    def submit(self, request: Request, inputs: Sequence[Any]) -> list[Any]:
        from . import _dask

        return _dask.submit(request, inputs)

    def export(self, array: Any) -> object:
        raise TypeError("this routine takes no Dask array: give it the result of compute()")

    def zeros(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.module.zeros_like(self.array.real, type_name, shape=shape)  # of the same kind of chunks


_FRAMEWORKS = (
    ("torch", "Tensor", TorchSource),
    ("cupy", "ndarray", CuPySource),
    ("jax", "Array", JaxSource),
    ("paddle", "Tensor", PaddleSource),
    ("paddle.pir", "Value", PaddleSource),
    ("dask.array", "Array", DaskSource),
)


def kind_of(array: Any) -> type[Source]:
    for module, array_class, source in _FRAMEWORKS:
        if isinstance(array, getattr(sys.modules.get(module), array_class, ())):
            return source
    return getattr(type(array), "pumice_source", Source)


def source_of(array: Any, types: tuple[str, ...] = FLOATING_TYPES) -> Source:
    kind = kind_of(array)
    found = kind(array)
    if found.type_name in types:
        return found
    if kind in (TorchSource, PaddleSource):
        way = ".to(torch.float64)" if kind is TorchSource else '.astype("float64")'
        raise TypeError(f"a tensor of {found.type_name} is not supported: convert it, as with {way}")
    if found.type_name == "object_" and not isinstance(array, list | tuple | found.module.ndarray):
        advice = ": make it dense with toarray(), or see Operator" if hasattr(array, "toarray") else ""
        raise TypeError(f"a dense array is needed here, not {type(array).__name__}{advice}")
    raise TypeError(f"the type must be {', '.join(types[:-1])} or {types[-1]}, not {found.type_name}")


def _torch_setting(torch: Any, arguments: Sequence[Any]) -> Setting | None:
    if _is_intercepted(torch) or torch.autograd.forward_ad._current_level >= 0:
        return None
    first, kind, marks = arguments[0], torch.Tensor, 0
    stream = torch._C._cuda_getCurrentRawStream(first.get_device()) if first.is_cuda else 0
    if stream and torch.cuda.is_current_stream_capturing():
        return None
    for x in arguments:
        if type(x) is kind:
            if x.is_conj() or x.is_neg():
                return None
            marks += marks + x.requires_grad
    return kind, torch.to_dlpack, stream, marks if marks and torch.is_grad_enabled() else 0


def _cupy_setting(cupy: Any, first: Any) -> Setting | None:
    stream = cupy.cuda.get_current_stream()
    if first.device.id != cupy.cuda.runtime.getDevice() or stream.is_capturing():
        return None
    return cupy.ndarray, _export_from_cupy, stream.ptr, 0


def setting_of(arguments: Sequence[Any]) -> Setting | None:
    """For a first argument of the very class of NumPy's, PyTorch's or CuPy's arrays, outside any capture or trace."""
    kind = type(arguments[0])
    name = kind.__module__, kind.__name__
    if name == ("torch", "Tensor"):
        return _torch_setting(sys.modules["torch"], arguments)
    if name == ("numpy", "ndarray"):
        return constant_settings.setdefault(kind, (kind, None, 0, 0))
    return _cupy_setting(sys.modules["cupy"], arguments[0]) if name == ("cupy", "ndarray") else None


def is_differentiated(x: Any) -> bool:
    kind = kind_of(x)
    return kind is not Source and kind(x).is_differentiated()


def refuse_derivatives(*numbers: Any) -> None:
    """For arguments that become plain numbers, which would lose a derivative in silence."""
    for x in numbers:
        if isinstance(x, tuple):
            refuse_derivatives(*x)
        elif not isinstance(x, int | float) and is_differentiated(x):
            raise NotImplementedError("this number cannot be differentiated or traced: give a plain one")


def keep_from_rewriting(function: Any) -> None:
    """What paddle.jit.not_to_static does, without importing Paddle. Its rewriting of source would break ours."""
    options = SimpleNamespace(need_transform=lambda mode: mode.name != "AST", need_capture_control_flow=lambda: False)
    function.___jit_transform_options___ = options
