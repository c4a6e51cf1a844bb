"""Selection."""

import operator
from typing import Any

from ._call import call
from ._frameworks import source_of
from ._repeat import repeatable


@repeatable
def select(x: Any, k: int, *, magnitude: bool = False, exact: bool = True, device: object = None) -> Any:
    """The k-th smallest value or magnitude along the last axis, from 0; a negative k counts from the end. NaN is last.

    With exact=False a long row is only sampled, and the rank may be off by up to 1/64 of its length.
    """
    array = source_of(x).array
    if array.ndim == 0:
        raise ValueError("the input must have at least one dimension")
    k, n = operator.index(k), array.shape[-1]
    if not -n <= k < n:
        raise ValueError(f"k must be from {-n} to {n - 1}, not {k}")
    source = source_of(array[..., None])
    real = {"complex64": "float32", "complex128": "float64"}.get(source.type_name, source.type_name)
    (result,) = call(
        "select", (k % n, magnitude, not exact), source, [(tuple(array.shape[:-1]), real)], device, "raise", False
    )
    return result[()]
