"""Spectral sums of operators.

`op` is an Operator or a bare matrix, and `t` a number or an array. The keywords of `Options` serve every sum.
"""

import operator
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from . import _native
from ._arguments import choice, positive, refuse_unknown
from ._frameworks import is_differentiated
from ._operator import ConvergenceWarning, Operator, Storage, as_operator, checked, companion
from ._scale import delegate_to

# In the order of the C API.
_SUMS = ("logdet", "trace", "traceinv", "schatten", "trexp", "trlinfrac", "eigencount", "density", "trace_function")
METHODS = ("auto", "slq", "hutchinson", "exact")
_KINDS = ("auto", "ext", "eig", "spl", "mbf", "imbf", "rbf", "crf", "rpf")
OPERATOR_OPTIONS = ("device", "storage", "shape", "dtype", "adjoint", "like", "client")


class Estimate(NamedTuple):
    """A sum lies within `error` of `value` at the confidence asked for. Both are shaped like t, then like the points.

    `converged` tells whether every error met its tolerance. The counts are the largest that any value took.
    """

    value: Any
    error: Any
    converged: bool
    samples: int
    depth: int
    deflated: int
    method: str


class Options(TypedDict, total=False):
    t: Any  # 0
    p: float  # 1; for schatten 2
    gram: bool
    rtol: float  # 1e-2
    atol: float  # 0
    confidence: float  # 0.95
    seed: int  # 0
    method: Literal["auto", "slq", "hutchinson", "exact"]
    samples: int | None
    depth: int | None
    max_samples: int | None  # 16384
    max_depth: int | None  # 4096
    deflate: bool  # True; also allows control variates
    reorthogonalize: bool
    # For a bare matrix, as in Operator.
    device: object
    storage: Storage | None
    shape: tuple[int, int]
    dtype: Any
    like: Any
    adjoint: Callable[[Any], Any]
    client: Any


def _real_array(values: Any, name: str) -> Any:
    import numpy

    if is_differentiated(values):
        raise NotImplementedError(f"only logdet can be differentiated or traced in {name}")
    values = numpy.asarray(values.tolist() if hasattr(values, "tolist") else values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real, not {values.dtype}")
    return values.astype(float)


def _operator(op: Any, options: Any, is_temporary: bool = True) -> Operator:
    refuse_unknown(options, Options)
    return as_operator(op, is_temporary=is_temporary, **{k: options[k] for k in OPERATOR_OPTIONS if k in options})


def _sum_for_c(
    name: str,
    options: Any,
    c: Sequence[float] = (),
    points: bytes = b"",
    f: Any = None,
) -> tuple[Any, ...]:
    """All but the weights."""
    p = options.get("p", 2 if name == "schatten" else 1)
    return _SUMS.index(name), p, options.get("gram", False), (*c, 0, 0, 0, 0)[:4], points, f


def _weighted(wanted: tuple[Any, ...], weights: Sequence[Operator | None]) -> tuple[Any, ...]:
    return *wanted, *(weight and weight._handles[0] for weight in weights)


def _sample_block(wanted: tuple[Any, ...], plan: bytes, block: int, size: int, *recipes: Any) -> bytes:
    """On a worker."""
    op, *weights = (recipe and recipe.operator for recipe in recipes)
    assert op
    return checked(_native.sample_block, *op._target(), _weighted(wanted, weights), plan, block, size)


def _delegate(op: Operator, wanted: tuple[Any, ...], weights: Sequence[Operator | None]) -> tuple[Any, int]:
    if op._client is None:
        return None, 0
    if any(weight and weight._client is not op._client for weight in weights):
        raise ValueError("a weight that is an Operator needs the same client as the matrix")
    return delegate_to(op._client, partial(_sample_block, wanted), *(x and x._on_workers for x in (op, *weights)))


def _options_for_c(op: Operator, options: Any) -> tuple[Any, ...]:
    """In C a zero means the default, so here zeros are refused, or made tiny."""
    counts = [positive(name, options.get(name)) for name in ("samples", "depth", "max_samples", "max_depth")]
    confidence = positive("confidence", options.get("confidence"))
    method = choice("method", options.get("method", "auto"), METHODS)
    accuracy = options.get("rtol", 1e-2), options.get("atol", 0.0) or 5e-324, confidence
    switches = not options.get("deflate", True), options.get("reorthogonalize", False)
    seed = operator.index(options.get("seed", 0))
    return method, *accuracy, seed, *counts, *switches, op._replicas()


def _estimate(
    name: str, op: Any, options: Any, points: Any = None, weights: Sequence[Any] = (None, None), **more: Any
) -> Estimate:
    import numpy

    op = _operator(op, options)
    weights = [companion(w, op) for w in weights]
    t, points = _real_array(options.get("t", 0.0), "t"), _real_array(0 if points is None else points, "points")
    wanted = _sum_for_c(name, options, points=points.tobytes(), **more)
    settings = *_options_for_c(op, options), *_delegate(op, wanted, weights)
    rows = checked(_native.spectral_sum, *op._target(), _weighted(wanted, weights), settings, t.tobytes())
    table = numpy.array(rows, float).reshape(-1, 7)
    value, error = (column.reshape(t.shape + points.shape).copy() for column in table.T[:2])
    converged: Any = table[:, 2].all()
    samples, depth, deflated, method = map(int, table[:, 3:].max(axis=0, initial=0))
    if not converged:
        worst = table[numpy.where(table[:, 2], -1, table[:, 1]).argmax()]
        message = f"{name} did not reach its tolerance in {samples} samples: it is {worst[0]:.6g} ± {worst[1]:.2g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    if value.ndim == 0:
        value, error, converged = float(value), float(error), bool(converged)
    return Estimate(value, error, converged, samples, depth, deflated, METHODS[method])


def logdet(op: Any, **options: Unpack[Options]) -> Estimate:
    """log det Mᵖ, for positive definite M. PyTorch, JAX and Paddle can differentiate its value in t, A and B."""
    if getattr(op, "_varying", None) or is_differentiated(op) or is_differentiated(options.get("t")):
        from ._logdet_rules import varying_logdet

        return varying_logdet(op, dict(options))
    return _estimate("logdet", op, options)


def trace(op: Any, **options: Unpack[Options]) -> Estimate:
    """tr Mᵖ."""
    return _estimate("trace", op, options)


def traceinv(op: Any, *, C: Any = None, D: Any = None, **options: Unpack[Options]) -> Estimate:
    """tr M⁻ᵖ, or the real part of tr(C M⁻ᵖ) or tr(C M⁻ᵖ D M⁻ᵖ), for positive definite M."""
    if C is None and D is not None:
        raise TypeError("D needs C; for tr(M⁻ᵖ D M⁻ᵖ), pass C=D and twice the p")
    return _estimate("traceinv", op, options, weights=(C, D))


def schatten(op: Any, **options: Unpack[Options]) -> Estimate:
    """|tr Mᵖ / n|^(1/p), and det(M)^(1/n) for p=0. The default p is 2."""
    return _estimate("schatten", op, options)


def trexp(op: Any, coeff: float = 1.0, **options: Unpack[Options]) -> Estimate:
    """tr exp(coeff Mᵖ)."""
    return _estimate("trexp", op, options, c=[coeff])


def trlinfrac(op: Any, coeff: Sequence[float] = (1.0, 0.0, 1.0, 1.0), **options: Unpack[Options]) -> Estimate:
    """tr (a Mᵖ + b)(c Mᵖ + d)⁻¹, for coeff = (a, b, c, d)."""
    a, b, c, d = coeff
    return _estimate("trlinfrac", op, options, c=[a, b, c, d])


def eigencount(op: Any, interval: Sequence[float] = (0.0, 1.0), **options: Unpack[Options]) -> Estimate:
    """The number of eigenvalues of Mᵖ in the closed interval."""
    low, high = interval
    return _estimate("eigencount", op, options, c=[low, high])


def density(op: Any, points: Any, sigma: float = 1.0, **options: Unpack[Options]) -> Estimate:
    """The spectrum of Mᵖ smoothed by a Gaussian of deviation `sigma`, at the points. Its integral is n."""
    return _estimate("density", op, options, points, c=[sigma])


def trace_function(op: Any, f: Callable[[Any], Any], **options: Unpack[Options]) -> Estimate:
    """tr f(Mᵖ), for a smooth real function that acts on each entry of a NumPy vector."""
    import numpy

    def on_bytes(given: bytes) -> Any:
        x = numpy.frombuffer(given).copy()
        with numpy.errstate(all="ignore"):  # the bounds try points just outside the spectrum
            y = numpy.broadcast_to(f(x), x.shape)
        return y.astype(float, casting="same_kind").tobytes()

    return _estimate("trace_function", op, options, f=on_bytes)


def interpolate(
    function: Callable[..., Estimate],
    op: Any,
    *,
    kind: Literal["auto", "ext", "eig", "spl", "mbf", "imbf", "rbf", "crf", "rpf"] = "auto",
    **options: Unpack[Options],
) -> Callable[[Any], Any]:
    """A function g(t) that is fitted to logdet, trace, traceinv or schatten at the anchors `t`.

    Where the fit does not reach, as below the least anchor, g estimates the sum anew.
    """
    import numpy

    if function not in (logdet, trace, traceinv, schatten):
        raise ValueError("only logdet, trace, traceinv and schatten can be interpolated")
    op = _operator(op, options, is_temporary=False)
    wanted, anchors = _sum_for_c(function.__name__, options), _real_array(options.get("t", 0.0), "t").tobytes()
    settings = *_options_for_c(op, options), *_delegate(op, wanted, (None, None))
    wanted = _weighted(wanted, (None, None))
    handle, converged = checked(
        _native.interpolate, *op._target(), wanted, settings, anchors, choice("kind", kind, _KINDS)
    )
    if not converged:
        warnings.warn("an anchor did not reach its tolerance", ConvergenceWarning, stacklevel=2)

    def interpolant(t: Any, _contexts_kept_alive: object = settings) -> Any:
        t = _real_array(t, "t")
        values, converged = checked(_native.interpolant_at, *op._target()[:2], handle, t.tobytes())
        if not converged:
            warnings.warn("an estimate outside the fit did not reach its tolerance", ConvergenceWarning, stacklevel=2)
        return numpy.frombuffer(values).reshape(t.shape).copy()[()]

    return interpolant
