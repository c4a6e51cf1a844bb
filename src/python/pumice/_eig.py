"""The general eigenproblem."""

from typing import Any, Literal, NamedTuple, overload

from ._arguments import choice
from ._call import OnError, call, pair_of, square_shape
from ._frameworks import COMPLEX_TYPES, REAL_TYPES, source_of
from ._repeat import repeatable

Balance = Literal["auto", "permute", "none"]
Sort = Literal["real", "modulus"] | None
# In the order of the C API.
_BALANCES = ("auto", "permute", "none")
_SORTS = (None, "real", "modulus")
_SELECTIONS = (None, "lhp", "rhp", "iuc", "ouc")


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


class SortedSchurResult(NamedTuple):
    t: Any
    z: Any
    selected: Any


class SortedSchurStatusResult(NamedTuple):
    t: Any
    z: Any
    selected: Any
    status: Any


class ConditionResult(NamedTuple):
    eigenvalues: Any
    condition: Any


class ConditionStatusResult(NamedTuple):
    eigenvalues: Any
    condition: Any
    status: Any


def decompose_general(
    a: Any, b: Any, wanted: str, sort: Sort, balance: Balance, *handling: Any, cluster_width: float = 0
) -> list[Any]:
    """`wanted` has a letter for each of the left and right vectors and the condition numbers.

    The cluster width is for the derivative, as in the C API.
    """
    options = choice("balance", balance, _BALANCES), choice("sort", sort, _SORTS), cluster_width
    source, b = (source_of(a), None) if b is None else pair_of(a, b)
    shape, result_type = square_shape(source), COMPLEX_TYPES[source.type_name]
    outputs = (
        (shape[:-1], result_type),
        (shape, result_type) if "l" in wanted else None,
        (shape, result_type) if "r" in wanted else None,
        (shape[:-1], REAL_TYPES[result_type]) if "c" in wanted else None,
    )
    device, on_error, return_status = handling
    return call("eig", options, source, outputs, device, on_error, return_status, (b,))


@overload
def eig(
    a: Any,
    b: Any = ...,
    *,
    left: Literal[False] = ...,
    sort: Sort = ...,
    balance: Balance = ...,
    device: object = ...,
    on_error: OnError = ...,
    return_status: Literal[False] = ...,
) -> EigResult: ...
@overload
def eig(
    a: Any,
    b: Any = ...,
    *,
    left: bool = ...,
    sort: Sort = ...,
    balance: Balance = ...,
    device: object = ...,
    on_error: OnError = ...,
    return_status: bool = ...,
) -> Any: ...
@repeatable
def eig(
    a: Any,
    b: Any = None,
    *,
    left: bool = False,
    sort: Sort = None,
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
        b: Solve ``a @ v == b @ v * w`` instead, by LAPACK on the host. A singular `b` gives infinite eigenvalues.
        left: Return ``w, vl, vr``, where ``vl`` holds the left eigenvectors.
        sort: "real" or "modulus", for that descending order.
        balance: "auto" permutes and scales, and checks the result against `a`; "permute" and "none" do less.
        device: "cpu", "cuda" or "cuda:N"; by default, where `a` lives.
        on_error: "raise" a LinAlgError for the first matrix that fails, or fill its results with "nan" and do not
            wait for the GPU.
        return_status: Append an int32 array with each matrix's `Status`.
    """
    results = decompose_general(a, b, "lr" if left else "r", sort, balance, device, on_error, return_status)
    if return_status:
        return LeftEigStatusResult(*results) if left else EigStatusResult(*results)
    return LeftEigResult(*results) if left else EigResult(*results)


@repeatable
def eigvals(
    a: Any,
    b: Any = None,
    *,
    sort: Sort = None,
    balance: Balance = "auto",
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The eigenvalues that `eig` returns, bit for bit, without the vectors."""
    results = decompose_general(a, b, "", sort, balance, device, on_error, return_status)
    return EigvalsStatusResult(*results) if return_status else results[0]


@repeatable
def eig_condition(
    a: Any,
    *,
    sort: Sort = None,
    balance: Balance = "auto",
    device: object = None,
    on_error: OnError = "raise",
    return_status: bool = False,
) -> Any:
    """The eigenvalues, and the condition number of each: a small change E moves it by at most about that times ‖E‖₂."""
    results = decompose_general(a, None, "c", sort, balance, device, on_error, return_status)
    return ConditionStatusResult(*results) if return_status else ConditionResult(*results)


@repeatable
def schur(
    a: Any, *, sort: Any = None, device: object = None, on_error: OnError = "raise", return_status: bool = False
) -> Any:
    """The Schur decomposition ``a == z @ t @ z.conj().T``, in the input's type.

    `z` is unitary and `t` upper triangular, but for a 2 x 2 block at each conjugate pair of a real matrix.

    Args:
        sort: Moves some eigenvalues to the top of `t`, and appends their number to the result. "lhp" and "rhp" select a
            half plane, "iuc" and "ouc" the inside or outside of the unit circle. A boolean array of shape (..., n)
            selects rows of the unsorted form; either row selects a conjugate pair.
    """
    source = source_of(a)
    shape = square_shape(source)
    if isinstance(sort, str) and sort not in _SELECTIONS:
        raise ValueError(f'sort must be "lhp", "rhp", "iuc", "ouc" or a mask, not {sort!r}')
    mask = None if sort is None or isinstance(sort, str) else source.mask(sort, shape[:-1])
    selection = _SELECTIONS.index(sort) if mask is None else len(_SELECTIONS)
    outputs = (shape, source.type_name), (shape, source.type_name), (shape[:-2], "int32") if selection else None
    results = call("schur", (selection,), source, outputs, device, on_error, return_status, (mask,))
    if selection:
        return SortedSchurStatusResult(*results) if return_status else SortedSchurResult(*results)
    return SchurStatusResult(*results) if return_status else SchurResult(*results)
