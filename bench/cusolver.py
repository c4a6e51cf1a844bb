"""cuSOLVER's routines on PyTorch tensors. Each function sets up the workspace and returns the call to time.

cuSOLVER overwrites its input, so a call begins with a copy. It reads a Hermitian tensor as its conjugate.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

LOWER, INDEX_RANGE, FIRST_TYPE = 0, 1002, 1
PREFIXES = {"float32": "Ssy", "float64": "Dsy", "complex64": "Che", "complex128": "Zhe"}
DATA_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}


def type_name(a: Any) -> str:
    return str(a.dtype).removeprefix("torch.")


def invoke(name: str, *arguments: Any) -> None:
    library = ctypes.CDLL("libcusolver.so.12")
    converted = [c_void_p(x.data_ptr()) if hasattr(x, "data_ptr") else x for x in arguments]
    if status := getattr(library, f"cusolverDn{name}")(*converted):
        raise RuntimeError(f"cusolverDn{name} failed with status {status}")


@cache
def created(what: str = "") -> c_void_p:
    result = c_void_p()
    invoke(f"Create{what}", byref(result))
    return result


class Problem:
    def __init__(self, a: Any, has_vectors: bool, count: int | None = None) -> None:
        self.torch = __import__("torch")
        self.given, self.a, self.has_vectors, self.count = a, a.clone(), has_vectors, count
        self.w = self.torch.empty(a.shape[:-1], dtype=a.real.dtype, device=a.device)
        self.info = self.torch.empty(len(a), dtype=self.torch.int32, device=a.device)

    def solver(self, name: str, *arguments: Any) -> Callable[[], Any]:
        def solve() -> Any:
            self.a.copy_(self.given)
            invoke(name, created(), *arguments)
            return (self.w[..., : self.count], self.a.mH[..., : self.count]) if self.has_vectors else self.w

        return solve

    def typed_solver(self, routine: str, before: tuple[Any, ...], after: tuple[Any, ...] = ()) -> Callable[[], Any]:
        name, length = PREFIXES[type_name(self.a)] + routine, c_int()
        invoke(f"{name}_bufferSize", created(), *before, byref(length), *after)
        return self.solver(name, *before, self.a.new_empty(length.value), length, self.info, *after)

    def generic_solver(self, name: str, *after: Any) -> Callable[[], Any]:
        n, kind, on_device, on_host = c_int64(self.a.shape[-1]), DATA_TYPES[type_name(self.a)], c_size_t(), c_size_t()
        before = (created("Params"), int(self.has_vectors), LOWER, n, kind, self.a, n, kind % 4, self.w, kind)
        invoke(f"{name}_bufferSize", created(), *before, byref(on_device), byref(on_host), *after)
        work = self.a.new_empty(on_device.value, dtype=self.torch.uint8)
        host = ctypes.create_string_buffer(on_host.value + 1)
        return self.solver(name, *before, work, on_device, host, on_host, self.info, *after)


def syevd(a: Any, has_vectors: bool) -> Callable[[], Any]:
    return Problem(a, has_vectors).generic_solver("Xsyevd")


def syev_batched(a: Any, has_vectors: bool) -> Callable[[], Any]:
    return Problem(a, has_vectors).generic_solver("XsyevBatched", c_int64(len(a)))


def syevj_batched(a: Any, has_vectors: bool) -> Callable[[], Any]:
    p, n = Problem(a, has_vectors), a.shape[-1]
    return p.typed_solver("evjBatched", (int(has_vectors), LOWER, n, p.a, n, p.w), (created("SyevjInfo"), len(a)))


def hegvdx(a: Any, b: Any, count: int) -> Callable[[], Any]:
    """The lowest `count` pairs."""
    p, n, factor = Problem(a, True, count), a.shape[-1], b.clone()
    unused = (c_float if p.w.element_size() == 4 else c_double)(0)
    before = (FIRST_TYPE, 1, INDEX_RANGE, LOWER, n, p.a, n, factor, n, unused, unused, 1, count, byref(c_int()), p.w)
    solve = p.typed_solver("gvdx", before)
    return lambda: (factor.copy_(b), solve())[1]


def gesvdp(a: Any, has_vectors: bool) -> Callable[[], Any]:
    """The thin decomposition of one matrix, which is copied by columns."""
    _, m, n = a.shape
    given = a.mT.contiguous()
    copy, u, v = given.clone(), given.clone(), a.new_empty((1, n, n))
    s, info = a.real.new_empty((1, n)), a.new_empty(1, dtype=__import__("torch").int32)
    kind, rows, columns, on_device, on_host = DATA_TYPES[type_name(a)], c_int64(m), c_int64(n), c_size_t(), c_size_t()
    before = (created(), created("Params"), int(has_vectors), 1, rows, columns, kind, copy, rows, kind % 4, s)
    between = (kind, u, rows, kind, v, columns, kind)
    invoke("Xgesvdp_bufferSize", *before, *between, byref(on_device), byref(on_host))
    work, host = info.new_empty(on_device.value // 4 + 1), ctypes.create_string_buffer(on_host.value + 1)

    def solve() -> Any:
        copy.copy_(given)
        invoke("Xgesvdp", *before, *between, work, on_device, host, on_host, info, byref(c_double()))
        return (u.mT, s, v.conj()) if has_vectors else s

    return solve
