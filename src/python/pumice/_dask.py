"""Requests on Dask arrays: one lazy call for each chunk of the batch."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import dask.array
import numpy

from ._frameworks import TYPES, source_of
from ._request import LinAlgError, Request, member_error, spread


def _run_chunk(request: Request, present: Sequence[bool], batch: tuple[int, ...], places: Any, *chunks: Any) -> Any:
    """`places` has each member's flat index in the whole batch."""
    arrays = [chunk if chunk.dtype == "int32" else source_of(chunk, TYPES).array for chunk in chunks]
    try:
        results = request.run(source_of(arrays[0], TYPES), spread(arrays, present))
    except LinAlgError as error:
        raise member_error(batch, int(places[error.index]), error.status, str(error).partition(": ")[2]) from None
    return tuple(results) if len(results) > 1 else results[0]


def submit(request: Request, inputs: Sequence[Any]) -> list[Any]:
    arrays, batch, layouts = [x for x in inputs if x is not None], inputs[0].shape[:-2], request.layouts(inputs)
    members = [shape[len(batch) :] for shape in (batch, *(x.shape for x in arrays), *(shape for shape, _ in layouts))]
    signature = ["(" + ",".join(f"d{k}_{d}" for d in range(len(shape))) + ")" for k, shape in enumerate(members)]
    chunks = inputs[0].chunks[: len(batch)]
    metas = tuple(numpy.empty_like(arrays[0]._meta, name) for _, name in layouts)
    results = dask.array.apply_gufunc(
        partial(_run_chunk, request, [x is not None for x in inputs], batch),
        ",".join(signature[: 1 + len(arrays)]) + "->" + ",".join(signature[1 + len(arrays) :]),
        dask.array.arange(prod(batch)).reshape(batch).rechunk(chunks),
        *(x.rechunk(chunks + (-1,) * (x.ndim - len(batch))) for x in arrays),
        output_sizes={f"d{k}_{d}": length for k, shape in enumerate(members) for d, length in enumerate(shape)},
        meta=metas if len(metas) > 1 else metas[0],
    )
    return list(results) if len(metas) > 1 else [results]
