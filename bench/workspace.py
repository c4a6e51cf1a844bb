"""The most workspace that a call holds on the GPU, seen by an allocator that is given to the C library."""

import ctypes
from ctypes import CFUNCTYPE, byref, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from pumice import _native

TYPES = ["torch.float32", "torch.float64", "torch.complex64", "torch.complex128"]
FIRST_GPU = 1
Allocate = CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_int32, c_void_p)
Release = CFUNCTYPE(None, c_void_p, c_void_p, c_int32, c_void_p)


class Matrix(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("type", c_int32), ("location", c_int32), ("sizes_and_strides", c_int64 * 6))


class Allocator(ctypes.Structure):
    _fields_ = (("allocate", Allocate), ("release", Release), ("user", c_void_p))


def view(x: Any) -> Matrix:
    batch, rows, columns = x.shape
    sizes = (rows, columns, batch, x.stride(1), x.stride(2), x.stride(0))
    return Matrix(x.data_ptr(), TYPES.index(str(x.dtype)), FIRST_GPU, sizes)


def peak_bytes(routine: str, *operands: Any) -> int:
    """Of `routine(ctx, *operands, NULL)`, for tensors of three dimensions."""
    library, held, totals = ctypes.CDLL(_native.__file__), {}, [0]

    def allocate(_user: int, size: int, *_where: int) -> int:
        block = operands[0].new_empty(size, dtype=__import__("torch").uint8)
        held[block.data_ptr()] = block
        totals.append(sum(map(len, held.values())))
        return int(block.data_ptr())

    def release(_user: int, address: int, *_where: int) -> None:
        del held[address]

    ctx, allocator = c_void_p(), Allocator(Allocate(allocate), Release(release))
    library.pumice_context_create(byref(ctx), FIRST_GPU)
    library.pumice_context_set_allocator(ctx, byref(allocator))
    status = getattr(library, routine)(ctx, *map(view, operands), None)
    library.pumice_context_destroy(ctx)
    if status:
        raise RuntimeError(f"{routine} failed with status {status}")
    return max(totals)
