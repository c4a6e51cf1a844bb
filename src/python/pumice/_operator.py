"""Operators A + tB."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from . import _native
from ._arguments import choice, type_name_of
from ._frameworks import is_differentiated, refuse_derivatives, source_of
from ._request import LinAlgError, Status
from ._runtime import CPU, context, cuda, parse_device
from ._scale import publish, spread_over
from ._terms import CALLBACK, Term, cast, device_name

Storage = Literal["fp64", "fp32", "bf16", "fp16", "fp8_e4m3", "fp8_e5m2"]
_STORAGE = (None, "fp64", "fp32", "bf16", "fp16", "fp8_e4m3", "fp8_e5m2")  # in the order of the C API
_R = TypeVar("_R")


class ConvergenceWarning(RuntimeWarning):
    """A result did not reach its tolerance."""


def checked(routine: Callable[..., _R], *arguments: Any) -> _R:
    """Calls a native routine, and turns its numerical failure into a LinAlgError."""
    refuse_derivatives(*arguments)
    try:
        return routine(*arguments)
    except ArithmeticError as failure:
        if failure.__traceback__ and failure.__traceback__.tb_next:  # it is a callback's own
            raise
        error = LinAlgError(failure.args[1])
        error.index, error.status = (), Status(failure.args[0])
        raise error from None


def _devices(device: object, at_hand: int) -> list[int]:
    names = device if isinstance(device, list | tuple) else [device]
    if not names:
        raise ValueError("the list of devices is empty")
    parsed = [at_hand if name is None else parse_device(str(name)) for name in names]
    return [(at_hand or cuda(0)) if number is None else number for number in parsed]


class Operator:
    """M(t) = A + tB, copied to one device or, for a list of devices, to each of them.

    A and B are dense, sparse (SciPy, CuPy or PyTorch) or callables on n×k blocks; B=None is the identity. A callable
    needs `shape` and `dtype` unless it has them, and `adjoint` for products with the adjoint unless it is Hermitian.
    It gets arrays of the framework and device of `like`, if that is given.
    `storage` is the format in which the entries are kept.

    With `comm`, an mpi4py communicator, the rows of the matrix and of its vectors are spread over the ranks in order.
    A and B are then callables, and `shape` is square, with this rank's number of rows.
    With `client`, a Dask client, the workers make their own copies of the operator and share the probes of its sums.
    """

    shape: tuple[int, int]
    dtype: str
    is_hermitian: bool
    b_multiple: float | complex | None  # c if B = cI
    storage_error: float  # about the 2-norm of what storage changed in A
    nbytes: int
    _varying: tuple[Any, ...] = ()  # A, B and the options, if a derivative passes through either

    def __init__(
        self,
        A: Any,
        B: Any = None,
        *,
        storage: Storage | None = None,
        shape: tuple[int, int] | None = None,
        dtype: Any = None,
        adjoint: Callable[[Any], Any] | None = None,
        like: Any = None,
        device: object = None,
        comm: Any = None,
        client: Any = None,
        _is_temporary: bool = False,
    ) -> None:
        import numpy

        options = {"storage": storage, "shape": shape, "dtype": dtype, "adjoint": adjoint, "like": like}
        if is_differentiated(A) or is_differentiated(B):
            self._varying = A, B, options | {"device": device, "client": client}
            return
        asked = _devices(device, CPU)[0]
        terms = [Term(A, shape, dtype, adjoint, asked, like)]
        if B is not None:
            terms.append(Term(B, terms[0].shape, dtype, None, asked, terms[0].source.array if like is None else like))
        names = [term.source.type_name for term in terms] + ["float64"] * (storage == "fp64")
        names += [] if dtype is None else [type_name_of(dtype)]
        self.shape, self.dtype = terms[0].shape, numpy.result_type(*names).name
        like = max((term.source for term in terms), key=lambda source: source.device)
        self._devices = _devices(device, like.device)
        self._like = source_of(like.finish([like.empty((0,), self.dtype)])[0])
        a, b = [term.for_c(self.dtype) for term in terms] + [None] * (B is None)
        format_number = choice("storage", storage, _STORAGE)
        assert a is not None
        self._comm, self._spread = comm, None if comm is None else spread_over(comm, self.shape[0])
        self._handles = [
            checked(
                _native.create_operator,
                context(number),
                like.stream if number in (like.device, CPU) else 0,
                a,
                b,
                format_number,
                _is_temporary,
                self._spread,
            )
            for number in self._devices
        ]
        self._kept = [term for term in (a, b) if term and (_is_temporary or term[0] == CALLBACK)]
        self.is_hermitian, is_multiple, multiple, self.storage_error, self.nbytes = _native.describe_operator(
            self._handles[0]
        )
        self.b_multiple = None if not is_multiple else multiple if multiple.imag else multiple.real
        self._client, self._on_workers = client, None
        if client is not None:
            self._on_workers = publish(client, partial(Operator, A, B, device=self.device, **options))

    def __getattr__(self, name: str) -> Any:
        if self._varying and not name.startswith("__"):
            raise NotImplementedError("only logdet can differentiate or trace an operator: give it plain arrays")
        return object.__getattribute__(self, name)

    @property
    def device(self) -> str:
        return device_name(self._devices[0])

    def __repr__(self) -> str:
        return f"<pumice.Operator {self.shape[0]} x {self.shape[1]} {self.dtype} on {self.device}>"

    def _target(self, array: Any = None) -> tuple[object, int, object]:
        """The context, the stream and the handle for a call, which may be about `array`."""
        sources = [source_of(x) for x in (array, self._like.array) if x is not None]
        streams = [s.stream for s in sources if s.device != CPU and self._devices[0] in (s.device, CPU)]
        return context(self._devices[0]), streams[0] if streams else 0, self._handles[0]

    def _replicas(self) -> list[tuple[object, object]]:
        return [(_native.create_context(d), h) for d, h in zip(self._devices[1:], self._handles[1:], strict=True)]

    def matvec(self, x: Any, *, t: float = 0.0, adjoint: bool = False) -> Any:
        """M(t) x, or M(t)ᴴ x, for a vector or an n×k block; in the operator's precision and x's framework."""
        source = source_of(x)
        if "complex" in source.type_name and "complex" not in self.dtype:
            parts = [self.matvec(part, t=t, adjoint=adjoint) for part in (source.array.real, source.array.imag)]
            return parts[0] + 1j * parts[1]
        rows, columns = self.shape[::-1] if adjoint else self.shape
        shape = tuple(source.array.shape)
        if len(shape) not in (1, 2) or shape[0] != columns:
            raise ValueError(
                f"x must be a vector of {columns} entries or a block of {columns} rows, not of shape {shape}"
            )
        x = cast(source, self.dtype)
        x = x[:, None] if len(shape) == 1 else x
        y = source.empty((rows, x.shape[1]), self.dtype)
        checked(_native.apply_operator, *self._target(x), t, adjoint, source.export(x), source.export(y))
        return source.finish([y])[0].reshape((rows, *shape[1:]))

    def __matmul__(self, x: Any) -> Any:
        return self.matvec(x)

    def eigenvalue(self, known: Any, t_known: float, t: Any) -> Any:
        """The eigenvalue of M(t) that is `known` at `t_known`. B must be a multiple of the identity."""
        import numpy

        def move(value: complex, to: float) -> complex:
            return _native.move_eigenvalue(context(CPU), self._handles[0], complex(value), t_known, to)

        moved = numpy.vectorize(move, otypes=[complex])(known, t)
        return (moved if numpy.iscomplexobj(known) or isinstance(self.b_multiple, complex) else moved.real)[()]


def as_operator(op: Any, *, is_temporary: bool = True, **options: Any) -> Operator:
    """An operator for a bare matrix. A temporary one may use a dense matrix where it lies."""
    if not isinstance(op, Operator):
        return Operator(op, _is_temporary=is_temporary, **options)
    device = options.pop("device", None)
    if device is not None and _devices(device, op._devices[0]) not in (op._devices, op._devices[:1]):
        raise ValueError(f"the operator is on {op.device}: give device= to Operator, which places it")
    if given := [name for name, value in options.items() if value is not None]:
        raise TypeError(f"give {given[0]}= to Operator")
    return op


def companion(matrix: Any, op: Operator, like: Any = None, is_local: bool = False) -> Operator | None:
    """A second matrix of a call: square, with the type and device of `op`, and unless it `is_local` its ranks too."""
    if matrix is None or isinstance(matrix, Operator):
        return matrix
    like = op._like.array if like is None else like
    sharing = {} if is_local else {"comm": op._comm, "client": op._client}
    return Operator(
        matrix,
        shape=(op.shape[1], op.shape[1]),
        dtype=op.dtype,
        like=like,
        device=op.device,
        _is_temporary=True,
        **sharing,
    )
