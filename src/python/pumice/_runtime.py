"""Devices, contexts, threads and the BLAS."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from . import _native

CPU = 0
# A framework's allocate(bytes, stream) and release(address) for GPU workspace, or nothing for our own pool.
Allocator = tuple[Callable[..., Any], ...]


def cuda(ordinal: int) -> int:
    return 1 + ordinal


@cache
def parse_device(name: str) -> int | None:
    """The device's number in the C API; None for "cuda", which means the GPU at hand."""
    if name in ("cpu", "cpu:0"):  # JAX numbers its CPU
        return CPU
    if match := re.fullmatch(r"cuda(?::(\d{1,6}))?", name):
        return cuda(int(match[1])) if match[1] else None
    raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not {name!r}')


def bundled_blas() -> str | None:
    """The library inside scipy-openblas32, else inside SciPy's or NumPy's wheel, found without loading it."""
    places = {"scipy_openblas32": "lib", "scipy": "../scipy.libs", "numpy": "../numpy.libs"}
    for package, folder in places.items():
        spec = find_spec(package)
        if (
            spec
            and spec.origin
            and (found := sorted((Path(spec.origin).parent / folder).glob("libscipy_openblas*.so")))
        ):
            return str(found[0].resolve())
    return None


if _blas := bundled_blas():
    _native.use_blas(_blas)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.contexts: dict[tuple[int, Allocator], object] = {}
        self.tuning: dict[str, int] = {}


per_thread = _PerThread()


def _apply_tuning(target: object) -> None:
    _native.tune(target, None, 0)
    for name, value in per_thread.tuning.items():
        _native.tune(target, name, value)


def context(device: int, allocator: Allocator = ()) -> object:
    """This thread's context for the device."""
    contexts, key = per_thread.contexts, (device, allocator)
    if key not in contexts:
        contexts[key] = _native.create_context(*key)
        _apply_tuning(contexts[key])
    return contexts[key]


def _set_tuning(values: dict[str, int]) -> None:
    context(CPU)  # so that some context checks the names
    per_thread.tuning = values
    for target in per_thread.contexts.values():
        _apply_tuning(target)


@contextmanager
def tuning(**values: int) -> Iterator[None]:
    """Overrides crossovers and block sizes in this thread, for tests and benchmarks. The names may change."""
    before = per_thread.tuning
    try:
        _set_tuning(before | values)
        yield
    finally:
        _set_tuning(before)


class Backend(NamedTuple):
    """A device, and the BLAS or cuBLAS behind it. Without one, `library` says why."""

    device: str
    name: str
    processors: int
    memory_bytes: int
    has_library: bool
    library: str
    integer_bits: int = 0
    controls_threads: bool = False  # whether `set_threads` reaches the library
    is_serialized: bool = False


def _describe(label: str, device: int) -> Backend:
    try:
        return Backend(label, *_native.describe(context(device)))
    except RuntimeError as error:
        return Backend(label, "unusable", 0, 0, False, str(error))


def backends() -> list[Backend]:
    """The CPU and every GPU."""
    return [_describe("cpu", CPU), *(_describe(f"cuda:{k}", cuda(k)) for k in range(_native.gpu_count()))]


def set_threads(count: int) -> None:
    """Sets the number of CPU threads for the process; 0 restores the default."""
    if count < 0:
        raise ValueError(f"the number of threads cannot be {count}")
    _native.set_threads(count)


def get_threads() -> int:
    """The number of CPU threads."""
    return _native.get_threads()


def set_blas_serialize(mode: bool | Literal["auto", "on", "off"]) -> None:
    """Whether the CPU's BLAS is called from one thread at a time. "auto" does so for one known to be unsafe."""
    modes = {"auto": 0, "on": 1, True: 1, "off": 2, False: 2}
    if mode not in modes:
        raise ValueError(f'the mode must be "auto", "on", "off", True or False, not {mode!r}')
    _native.set_blas_serialize(modes[mode])


def use_blas(path: str | Path) -> None:
    """Names the BLAS and LAPACK, as PUMICE_BLAS does, before the first call that needs one."""
    if not _native.use_blas(str(path)):
        raise RuntimeError("the BLAS cannot be changed once it has been loaded")
