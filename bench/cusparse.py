"""cuSPARSE's ILU(0) and its own triangular solves, with their analysis done once."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

import numpy as np

DATA_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}
INDEX_32 = 2
FILL_MODE, DIAGONAL_TYPE = 0, 1


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcusparse.so.12")


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), f"cusparse{name}")(*arguments):
        raise RuntimeError(f"cusparse{name} gave status {status}")


def create(name: str, *arguments: Any) -> c_void_p:
    made = c_void_p()
    call(name, byref(made), *arguments)
    return made


@cache
def handle() -> c_void_p:
    return create("Create")


def ilu0(a: Any) -> Callable[[Any], Any]:
    """The preconditioner, for a CuPy matrix and blocks of CuPy vectors."""
    import cupy
    import cupyx.cusparse

    factors, n, data_type = a.copy(), c_int64(a.shape[0]), DATA_TYPES[a.dtype.name]
    cupyx.cusparse.csrilu02(factors)
    vectors, one = cupy.zeros((3, a.shape[0]), a.dtype), np.ones(1, a.dtype)
    described = [create("CreateDnVec", n, c_void_p(v.data.ptr), data_type) for v in vectors]
    solves, buffers = [], []
    for is_upper in (0, 1):
        arrays = (c_void_p(x.data.ptr) for x in (factors.indptr, factors.indices, factors.data))
        triangle = create("CreateCsr", n, n, c_int64(a.nnz), *arrays, INDEX_32, INDEX_32, 0, data_type)
        for attribute, value in ((FILL_MODE, is_upper), (DIAGONAL_TYPE, 1 - is_upper)):
            call("SpMatSetAttribute", triangle, attribute, byref(c_int(value)), c_size_t(4))
        sides, size = described[is_upper : is_upper + 2], c_size_t()
        solve = handle(), 0, c_void_p(one.ctypes.data), triangle, *sides, data_type, 0, create("SpSV_createDescr")
        call("SpSV_bufferSize", *solve, byref(size))
        buffers.append(cupy.empty(size.value, "uint8"))
        call("SpSV_analysis", *solve, c_void_p(buffers[-1].data.ptr))
        solves.append(solve)

    def apply(r: Any, _kept_alive: object = (factors, one, buffers)) -> Any:
        z = cupy.empty_like(r)
        for j in range(r.shape[1]):
            vectors[0] = r[:, j]
            for solve in solves:
                call("SpSV_solve", *solve)
            z[:, j] = vectors[2]
        return z

    return apply
