from collections.abc import Callable
from typing import Any, TypeAlias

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
eig_forward: Routine
eig_reverse: Routine
eigh: Routine
svd: Routine
pinv: Routine
lstsq: Routine

version: str

def create_context(device: int, allocator: tuple[Callable[..., Any], ...] = (), /) -> Context: ...
def allocate(context: Context, type: int, shape: tuple[int, ...], /) -> Capsule: ...
def wait(context: Context, /) -> None: ...
def tune(context: Context, name: str | None, value: int, /) -> None: ...
def describe(context: Context, /) -> tuple[str, int, int, bool, str, int, bool, bool]: ...
def retype(capsule: Capsule, type: int, /) -> Capsule: ...
def part(capsule: Capsule, first: int, shape: tuple[int, ...], /) -> Capsule: ...
def address(capsule: Capsule, /) -> int: ...
def repeat(
    repeater: tuple[Any, ...], setting: tuple[Any, ...], arguments: tuple[Any, ...], options: dict[str, Any], /
) -> Any: ...
def set_blas_serialize(mode: int, /) -> None: ...
def use_blas(path: str, /) -> bool: ...
def set_threads(count: int, /) -> None: ...
def get_threads() -> int: ...
def gpu_count() -> int: ...

# Operators. These return their result, or raise; a numerical failure is an ArithmeticError of a status and a sentence.
Handle: TypeAlias = object
Term: TypeAlias = tuple[Any, ...]  # layout, rows, columns, then three tensors, or a type, a location and two callables

def create_operator(
    context: Context,
    stream: int,
    a: Term,
    b: Term | None,
    storage: int,
    borrow: bool,
    spread: tuple[Any, ...] | None,
    /,
) -> Handle: ...
def describe_operator(op: Handle, /) -> tuple[bool, bool, complex, float, int]: ...
def apply_operator(
    context: Context, stream: int, op: Handle, t: float, adjoint: bool, x: Capsule, y: Capsule, /
) -> None: ...
def move_eigenvalue(context: Context, op: Handle, known: complex, t_known: float, t: float, /) -> complex: ...
def copy_block(context: Context, stream: int, source: Capsule, target: Capsule, /) -> None: ...
def spectral_sum(
    context: Context, stream: int, op: Handle, sum: tuple[Any, ...], options: tuple[Any, ...], t: bytes, /
) -> list[tuple[float, float, int, int, int, int, int]]: ...
def sample_block(
    context: Context, stream: int, op: Handle, sum: tuple[Any, ...], plan: bytes, block: int, answer_bytes: int, /
) -> bytes: ...
def interpolate(
    context: Context, stream: int, op: Handle, sum: tuple[Any, ...], options: tuple[Any, ...], t: bytes, kind: int, /
) -> tuple[Handle, int]: ...
def interpolant_at(context: Context, stream: int, interpolant: Handle, t: bytes, /) -> tuple[bytes, int]: ...

select: Routine

def incomplete_factors(
    context: Context,
    stream: int,
    op: Handle,
    is_cholesky: bool,
    fill: float,
    sweeps: int,
    never_shift: bool,
    never_permute: bool,
    /,
) -> tuple[float, list[tuple[int, Capsule]]]: ...
def solve_iteratively(
    context: Context, stream: int, op: Handle, by_cg: bool, b: Capsule, x: Capsule, options: tuple[Any, ...], /
) -> list[tuple[int, float, int]]: ...
def eigsh(
    context: Context, stream: int, op: Handle, w: Capsule, v: Capsule, options: tuple[Any, ...], /
) -> tuple[int, float, int]: ...
