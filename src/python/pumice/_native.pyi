from collections.abc import Callable
from typing import TypeAlias

Context: TypeAlias = object
Capsule: TypeAlias = object
Failure: TypeAlias = tuple[int, int, str]  # flat batch index, status, cause
# From a context, a stream, options, and tensors that end with the statuses.
Routine: TypeAlias = Callable[[Context, int, tuple[float, ...], list[Capsule | None]], Failure | None]

cholesky: Routine
tri_inv: Routine
solve: Routine
lu_factor: Routine
lu_solve: Routine
inv: Routine
slogdet: Routine
cond_estimate: Routine
qr: Routine
matmul: Routine
convert: Routine

eig: Routine
schur: Routine
eigh: Routine

version: str

def create_context(device: int, /) -> Context: ...
def allocate(context: Context, type: int, shape: tuple[int, ...], /) -> Capsule: ...
def wait(context: Context, /) -> None: ...
def tune(context: Context, name: str | None, value: int, /) -> None: ...
def describe(context: Context, /) -> tuple[str, int, int, bool, str, int, bool, bool]: ...
def retype(capsule: Capsule, type: int, /) -> Capsule: ...
def set_blas_serialize(mode: int, /) -> None: ...
def use_blas(path: str, /) -> bool: ...
def set_threads(count: int, /) -> None: ...
def get_threads() -> int: ...
def gpu_count() -> int: ...
