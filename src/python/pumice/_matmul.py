"""Products, and conversions between formats."""

import sys
from typing import Any

from ._arguments import SHORT_TYPE_NAMES, type_name_of
from ._call import call, pair_of
from ._frameworks import FLOATING_TYPES, NARROW_TYPES, Source, TorchSource, kind_of, refuse_derivatives, source_of
from ._repeat import repeatable

_CONVERTIBLE = FLOATING_TYPES + NARROW_TYPES
_MULTIPLIABLE = (*FLOATING_TYPES, "float16", "bfloat16")


def _result_type(dtype: Any) -> str:
    name = type_name_of(dtype)
    if name not in _CONVERTIBLE:
        raise TypeError(f"the type must be one of {', '.join(_CONVERTIBLE + tuple(SHORT_TYPE_NAMES))}, not {dtype!r}")
    return name


@repeatable
def convert(x: Any, dtype: Any, *, device: object = None) -> Any:
    """A copy of `x` in another floating-point type, rounded to nearest even, with the same bits on every device.

    `dtype` is a framework's type, its name, or one of "fp64", "fp32", "fp16", "bf16", "fp8_e4m3" and "fp8_e5m2". NaN
    and infinity are kept; e4m3 has NaN for both. NumPy gets BF16 and FP8 from the package ml_dtypes.
    """
    source = source_of(x, _CONVERTIBLE)
    shape = tuple(source.array.shape)
    if len(shape) < 2:
        source.array = source.array.reshape(1, *(shape or (1,)))
    output = (tuple(source.array.shape), _result_type(dtype))
    return call("convert", (), source, (output,), device, "raise", False)[0].reshape(shape)


def _unconjugated(x: Any) -> tuple[Any, bool]:
    """PyTorch conjugates lazily, and BLAS can too."""
    is_lazy = kind_of(x) is TorchSource and not sys.modules["torch"].compiler.is_compiling() and x.is_conj()
    return (x.conj(), True) if is_lazy else (x, False)


def _destination(out: Any, source: Source, shape: tuple[int, ...]) -> Any:
    target = source_of(out, _MULTIPLIABLE)
    if type(target) is not type(source) or not source.is_writable or target.device != source.device:
        raise TypeError("out must be a writable array of the inputs' framework, on their device")
    is_torch = isinstance(source, TorchSource)
    is_writable = (
        (not source.has_values() or not (out.is_conj() or out.is_neg()))
        if is_torch
        else getattr(out.flags, "writeable", True)
    )
    if target.array is not out or not is_writable:
        raise ValueError("out must be writable, of a floating-point type, and aligned in the machine's byte order")
    if tuple(out.shape) != shape:
        raise ValueError(f"out must have the shape {shape}, not {tuple(out.shape)}")
    return target


@repeatable
def matmul(
    a: Any,
    b: Any,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    out: Any = None,
    out_dtype: Any = None,
    conj_a: bool = False,
    conj_b: bool = False,
    device: object = None,
) -> Any:
    """``alpha * a @ b + beta * out``, with NumPy's rules for vectors and batches.

    Args:
        a, b: Transposed views cost nothing. FP16 and BF16 are summed in FP32.
        out: Receives the result; it is read only if `beta` is not zero.
        out_dtype: For FP16 and BF16 inputs, their own type or float32.
        conj_a, conj_b: Use the conjugate of that input.
    """
    (a, is_a_lazy), (b, is_b_lazy) = _unconjugated(a), _unconjugated(b)
    a, b = (x if hasattr(x, "ndim") else source_of(x).array for x in (a, b))
    is_row, is_column = a.ndim == 1, b.ndim == 1
    source, right = pair_of(a[None] if is_row else a, b[:, None] if is_column else b, types=_MULTIPLIABLE)
    *batch, rows, depth = source.array.shape
    if depth != right.shape[-2]:
        raise ValueError(f"matrices of shapes {tuple(a.shape)} and {tuple(b.shape)} cannot be multiplied")
    full = (*batch, rows, right.shape[-1])
    shape = (*batch, *(rows,) * (not is_row), *full[-1:] * (not is_column))
    refuse_derivatives(alpha, beta)
    alpha, beta = complex(alpha), complex(beta)
    options = (alpha.real, alpha.imag, beta.real, beta.imag, conj_a != is_a_lazy, conj_b != is_b_lazy)
    if out is None:
        if beta:
            raise ValueError("beta needs an out to multiply")
        output = (full, source.type_name if out_dtype is None else _result_type(out_dtype))
        result = call("matmul", options, source, (output,), device, "raise", False, (right,))[0]
        return result if full == shape else result.reshape(shape)
    target = _destination(out, source, shape)
    if out_dtype is not None and _result_type(out_dtype) != target.type_name:
        raise TypeError(f"out is {target.type_name}, but out_dtype is {_result_type(out_dtype)}")
    if isinstance(source, TorchSource):
        if not source.are_plain((source.array, right, out)):  # PyTorch must see the write
            product = matmul(
                a, b, alpha=alpha, out_dtype=out.dtype, conj_a=bool(options[4]), conj_b=bool(options[5]), device=device
            )
            return out.copy_(product + (beta if beta.imag else beta.real) * out if beta else product)
        source.module.autograd.graph.increment_version(out)
    matrices = out[..., None] if is_column else out
    call(
        "matmul",
        options,
        source,
        (),
        device,
        "raise",
        False,
        (right, matrices[..., None, :] if is_row else matrices),
    )
    return out
