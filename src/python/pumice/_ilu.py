"""Threshold incomplete factors."""

import sys
from importlib import import_module
from typing import Any, NamedTuple

from . import _native
from ._arguments import positive
from ._frameworks import Source
from ._operator import as_operator, checked


class IluResult(NamedTuple):
    L: Any
    U: Any


class IluShiftResult(NamedTuple):
    L: Any
    U: Any
    shift: float


class IctShiftResult(NamedTuple):
    L: Any
    shift: float


def _sparse_like(given: Any, like: Source, starts: Any, indices: Any, values: Any) -> Any:
    shape, framework = (len(starts) - 1,) * 2, like.module.__name__
    if framework == "torch":
        return sys.modules["torch"].sparse_csr_tensor(starts, indices, values, shape, check_invariants=False)
    sparse = import_module("cupyx.scipy.sparse" if framework == "cupy" else "scipy.sparse")
    is_matrix = framework == "cupy" or isinstance(given, sparse.spmatrix)
    return (sparse.csr_matrix if is_matrix else sparse.csr_array)((values, indices, starts), shape)


def _factors(
    A: Any, is_cholesky: bool, fill: float, sweeps: int, shift: bool, permute: bool, return_shift: bool, device: object
) -> list[Any]:
    op = as_operator(A, device=device)
    options = is_cholesky, positive("fill", fill), positive("sweeps", sweeps), not shift, not permute
    used, parts = checked(_native.incomplete_factors, *op._target(), *options)
    arrays = [op._like.empty((length, 1), op.dtype if k % 3 == 2 else "int32") for k, (length, _) in enumerate(parts)]
    for array, (_, part) in zip(arrays, parts, strict=True):
        _native.copy_block(*op._target()[:2], part, op._like.export(array))
    _native.wait(op._target()[0])
    factors = [_sparse_like(A, op._like, *(a[:, 0] for a in arrays[k : k + 3])) for k in range(0, len(arrays), 3)]
    return factors + [used] * return_shift


def parilut(
    A: Any,
    *,
    fill: float = 2.0,
    sweeps: int = 5,
    permute: bool = True,
    shift: bool = True,
    return_shift: bool = False,
    device: object = None,
) -> Any:
    """Sparse L and U with A ≈ L U, and at most fill × nnz(A) entries besides L's unit diagonal.

    After a breakdown large entries are permuted to the diagonal, so that L is triangular only up to the order of its
    rows. If that is not enough the diagonal is shifted; return_shift=True appends the relative shift.
    """
    results = _factors(A, False, fill, sweeps, shift, permute, return_shift, device)
    return IluShiftResult(*results) if return_shift else IluResult(*results)


def parict(
    A: Any, *, fill: float = 2.0, sweeps: int = 5, shift: bool = True, return_shift: bool = False, device: object = None
) -> Any:
    """Sparse L with A ≈ L Lᴴ, and at most `fill` times the entries of A's lower triangle. Otherwise like parilut."""
    results = _factors(A, True, fill, sweeps, shift, False, return_shift, device)
    return IctShiftResult(*results) if return_shift else results[0]
