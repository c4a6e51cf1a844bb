"""The general eigenproblem."""

from typing import Any, Literal, NamedTuple, overload

from . import _native
from ._call import OnError, call, square_shape
from ._frameworks import source_of

Balance = Literal["auto", "permute", "none"]
_BALANCES = ("auto", "permute", "none")  # in the order of the C API
_COMPLEX = {"float32": "complex64", "float64": "complex128", "complex64": "complex64", "complex128": "complex128"}


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class LeftEigResult(NamedTuple):
    eigenvalues: Any
    left_eigenvectors: Any
    eigenvectors: Any


class SchurResult(NamedTuple):
    t: Any
    z: Any


class EigvalsStatusResult(NamedTuple):
    eigenvalues: Any
    status: Any


class EigStatusResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any
    status: Any


class LeftEigStatusResult(NamedTuple):
    eigenvalues: Any
    left_eigenvectors: Any
    eigenvectors: Any
    status: Any


class SchurStatusResult(NamedTuple):
    t: Any
    z: Any
    status: Any


def _decompose(
    a: Any, left: bool, right: bool, balance: Balance, device: object, on_error: OnError, return_status: bool
) -> list[Any]:
    if balance not in _BALANCES:
        raise ValueError(f'balance must be "auto", "permute" or "none", not {balance!r}')
    source = source_of(a)
    shape, result_type = square_shape(source), _COMPLEX[source.type_name]
    vectors = (shape, result_type)
    outputs = ((shape[:-1], result_type), vectors if left else None, vectors if right else None)
    return call(_native.eig, (_BALANCES.index(balance),), source, outputs, device, on_error, return_status)


@overload
def eig(
    a: Any,
    *,
    left: Literal[False] = ...,
    balance: Balance = ...,
    device: object = ...,
    on_error: OnError = ...,
    return_status: Literal[False] = ...,
) -> EigResult: ...
@overload
def eig(
    a: Any,
    *,
    left: bool = ...,
    balance: Balance = ...,
    device: object = ...,
    on_error: OnError = ...,
    return_status: bool = ...,
) -> Any: ...
def eig(
    a: Any,
    *,
    left: bool = False,
    balance: Balance = "auto",
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """Eigenvalues and eigenvectors of square matrices of shape (..., n, n): ``a @ v == v * w[..., None, :]``.

    Results are complex, in the input's framework and on its device. Eigenvalues come in Schur order, with a real
    matrix's conjugate pairs side by side. Eigenvectors are columns of unit norm whose largest entry is real and
    positive.

    Args:
        a: A NumPy, PyTorch, CuPy or JAX array, or nested lists.
        left: Return ``w, vl, vr``, where ``vl`` holds the left eigenvectors.
        balance: "auto" permutes and scales, and checks the result against `a`; "permute" and "none" do less.
        device: "cpu", "cuda" or "cuda:N"; by default, where `a` lives.
        on_error: "raise" a LinAlgError for the first matrix that fails, or fill its results with "nan" and do not
            wait for the GPU.
        return_status: Append an int32 array with each matrix's `Status`.
    """
    results = _decompose(a, left, True, balance, device, on_error, return_status)
    if return_status:
        return LeftEigStatusResult(*results) if left else EigStatusResult(*results)
    return LeftEigResult(*results) if left else EigResult(*results)


def eigvals(
    a: Any,
    *,
    balance: Balance = "auto",
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The eigenvalues that `eig` returns, bit for bit, without the vectors."""
    results = _decompose(a, False, False, balance, device, on_error, return_status)
    return EigvalsStatusResult(*results) if return_status else results[0]


def schur(a: Any, *, device: object = None, on_error: OnError = "raise", return_status: bool = False) -> Any:
    """The Schur decomposition ``a == z @ t @ z.conj().T``, in the input's type. The options are those of `eig`.

    `z` is unitary and `t` upper triangular, but for a 2 x 2 block at each conjugate pair of a real matrix.
    """
    source = source_of(a)
    factor = (square_shape(source), source.type_name)
    results = call(_native.schur, (), source, (factor, factor), device, on_error, return_status)
    return SchurStatusResult(*results) if return_status else SchurResult(*results)
