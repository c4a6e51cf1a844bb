"""Routes the functions of numpy.linalg and torch.linalg to ours.

Each adapter has the parameters of the function that it stands for. What it does not cover, and every failure, goes to
that function, which so raises its own errors.
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import wraps
from typing import Any, Literal

from ._eig import eig, eigvals
from ._eigh import eigh, eigvalsh
from ._factor import cholesky, inv, qr, slogdet
from ._solve import solve
from ._svd import lstsq, pinv, svd, svdvals

_originals: dict[tuple[Any, str], Callable[..., Any]] = {}


def _covered(condition: object) -> None:
    if not condition:
        raise NotImplementedError


def _is_lower(uplo: str) -> bool:
    _covered(uplo in ("L", "l", "U", "u"))
    return uplo in "Ll"


def _qr(a: Any, mode: str = "reduced") -> Any:
    _covered(mode == "reduced")
    return qr(a)


def _numpy_adapters(linalg: Any) -> dict[str, Callable[..., Any]]:
    import numpy

    drops_zero_parts = linalg.eigvals([[1.0]]).dtype.kind == "f"  # by NumPy's version

    def narrowed(a: Any, w: Any, *more: Any) -> list[Any]:
        is_real = drops_zero_parts and not numpy.iscomplexobj(a) and not w.imag.any()
        return [x.real if is_real else x for x in (w, *more)]

    def singular(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
        _covered(not hermitian)
        return svd(a, full_matrices) if compute_uv else svdvals(a)

    def linear(a: Any, b: Any) -> Any:
        _covered(numpy.ndim(b) == 1 or numpy.shape(b)[-2:-1] == numpy.shape(a)[-1:])
        return solve(a, b)

    def pseudo_inverse(a: Any, rcond: Any = None, hermitian: bool = False) -> Any:
        _covered(not hermitian and numpy.ndim(rcond) == 0)
        return pinv(a, 1e-15 if rcond is None else float(rcond))

    def least_squares(a: Any, b: Any, rcond: Any = None) -> Any:
        _covered(numpy.ndim(a) == 2 and numpy.ndim(b) <= 2 and (rcond is None or 0 < rcond < 1))
        (m, n), (x, residuals, rank, s) = numpy.shape(a), lstsq(a, b, rcond)
        return x, residuals if m > n == rank else residuals[:0], rank[()], s

    return {
        "eig": lambda a: narrowed(a, *eig(a)),
        "eigvals": lambda a: narrowed(a, eigvals(a))[0],
        "eigh": lambda a, UPLO="L": eigh(a, lower=_is_lower(UPLO)),
        "eigvalsh": lambda a, UPLO="L": eigvalsh(a, lower=_is_lower(UPLO)),
        "svd": singular,
        "svdvals": lambda x, /: svdvals(x),
        "solve": linear,
        "inv": lambda a: inv(a),
        "cholesky": lambda a, /, *, upper=False: cholesky(a, upper=upper),
        "slogdet": lambda a: slogdet(a),
        "qr": _qr,
        "pinv": pseudo_inverse,
        "lstsq": least_squares,
    }


def _torch_adapters(_: Any) -> dict[str, Callable[..., Any]]:
    def whole(a: Any) -> Any:
        """PyTorch gives a Hermitian matrix a Hermitian gradient, whichever half was read."""
        if not a.requires_grad:
            return a
        mean = (a + a.mH) / 2
        return a.detach() + (mean - mean.detach())

    def linear(A: Any, B: Any, *, left: bool = True) -> Any:
        _covered(left and A.dtype == B.dtype)
        return solve(A, B)

    def pseudo_inverse(A: Any, rcond: Any = None, *, rtol: Any = None) -> Any:
        cutoff = rtol if rcond is None else rcond
        _covered(cutoff is None or isinstance(cutoff, float))
        return pinv(A, cutoff)

    def least_squares(A: Any, B: Any, rcond: float | None = None) -> Any:
        """The default driver gives only the rank on the CPU, and only the residuals on a GPU."""
        _covered(A.dtype == B.dtype and (B.ndim == A.ndim or (A.ndim, B.ndim) == (2, 1)))
        x, residuals, rank, s = lstsq(A, B, rcond)
        rank, nothing = rank.long(), s.new_empty(0)
        has_residuals = A.is_cuda and A.shape[-2] > A.shape[-1]
        return x, residuals if has_residuals else nothing, rank.new_empty(0) if A.is_cuda else rank, nothing

    return {
        "eig": lambda A: eig(A),
        "eigvals": lambda A: eigvals(A),
        "eigh": lambda A, UPLO="L": eigh(whole(A), lower=_is_lower(UPLO)),
        "eigvalsh": lambda A, UPLO="L": eigvalsh(whole(A), lower=_is_lower(UPLO)),
        "svd": lambda A, full_matrices=True: svd(A, full_matrices),
        "svdvals": lambda A: svdvals(A),
        "solve": linear,
        "inv": lambda A: inv(A),
        "cholesky": lambda A, *, upper=False: cholesky(whole(A), upper=upper),
        "slogdet": lambda A: slogdet(A),
        "qr": _qr,
        "pinv": pseudo_inverse,
        "lstsq": least_squares,
    }


def _routed(package: Any, name: str, adapter: Callable[..., Any]) -> Callable[..., Any]:
    original, one = getattr(package.linalg, name), package.ones((1, 1), dtype=package.float64)
    kind = type(original(one, one) if name in ("solve", "lstsq") else original(one))
    build = getattr(kind, "_make", kind)  # a named tuple, or PyTorch's kind of one
    is_torch = package.__name__ == "torch"
    arrays = (type(one), package.nn.Parameter) if is_torch else (type(one), list, tuple)

    @wraps(original)
    def routed(*arguments: Any, **options: Any) -> Any:
        given = [x for x in (*arguments, *options.values()) if hasattr(x, "__len__") and not isinstance(x, str)]
        if given and all(type(x) in arrays and (not is_torch or x.is_cpu or x.is_cuda) for x in given):
            with suppress(ValueError, TypeError, NotImplementedError):
                result = adapter(*arguments, **options)
                return build(result) if isinstance(result, tuple | list) else result
        return original(*arguments, **options)

    return routed


def _restore(module: Any, name: str) -> None:
    if (module, name) in _originals:
        setattr(module, name, _originals.pop((module, name)))


def patch(*packages: Literal["numpy", "torch"]) -> AbstractContextManager[Any]:
    """Makes numpy.linalg and torch.linalg call pumice, until `unpatch` or the end of a ``with`` block.

    By default it takes NumPy, and PyTorch if that has been imported. Names imported from them earlier do not change.
    """
    makers = {"numpy": _numpy_adapters, "torch": _torch_adapters}
    if unknown := set(packages) - makers.keys():
        raise ValueError(f'only "numpy" and "torch" can be patched, not {min(unknown)!r}')
    undo = ExitStack()
    for package_name in packages or [name for name in makers if name == "numpy" or name in sys.modules]:
        package = importlib.import_module(package_name)
        for name, adapter in makers[package_name](package.linalg).items():
            if (package.linalg, name) not in _originals:
                _originals[package.linalg, name] = getattr(package.linalg, name)
                setattr(package.linalg, name, _routed(package, name, adapter))
                undo.callback(_restore, package.linalg, name)
    return undo


def unpatch() -> None:
    """Gives numpy.linalg and torch.linalg their own functions back."""
    for module, name in list(_originals):
        _restore(module, name)
