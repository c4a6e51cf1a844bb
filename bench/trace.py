"""Lanczos quadrature. On the GPU the time is that of one step of one probe, and the peer's of one product.

Shapes: gridN is the Laplacian on N³ points, graphN a power-law graph of N nodes, and denseN a dense kernel matrix.
The error is the distance from the true logdet in units of the reported error, times 20.
"""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

import pumice

from .harness import ERROR_BOUND, Case, Contender, Suite

SHIFT = 0.5
MEAN_DEGREE = 16
GPU_RUN = {"samples": 64, "depth": 100}
CPU_RUN = {"samples": 32, "depth": 30}
PRODUCTS_PER_TIMING = 20


def grid(side: int) -> tuple[Any, Any]:
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    w = 2 - 2 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1))
    return sp.kronsum(sp.kronsum(line, line, "csr"), line, "csr"), w[:, None, None] + w[:, None] + w


def graph(n: int) -> tuple[Any, None]:
    """The normalised Laplacian of a Chung-Lu graph whose degrees have a power law of exponent 2.5, in random order."""
    rng = np.random.default_rng(0)
    ends = rng.permutation(n).astype(np.int32)[(n * rng.random((2, n * MEAN_DEGREE // 2)) ** 3).astype(np.int32)]
    edges = sp.csr_array((np.ones(ends.size), (ends.ravel(), ends[::-1].ravel())), (n, n))
    scales = np.maximum(edges.sum(axis=1), 1) ** -0.5
    edges.data *= np.repeat(scales, np.diff(edges.indptr)) * scales[edges.indices]
    return sp.eye_array(n, format="csr") - edges, None


def dense(n: int) -> tuple[Any, Any]:
    """An exponential kernel on a circle."""
    column = np.exp(-np.minimum(np.arange(n), n - np.arange(n)) / 5)
    return np.lib.stride_tricks.sliding_window_view(np.tile(column, 2), n)[n:0:-1].copy(), np.fft.fft(column).real


def make_matrix(shape: str, type_name: str) -> tuple[Any, Any]:
    family = shape.rstrip("0123456789")
    a, w = {"grid": grid, "graph": graph, "dense": dense}[family](int(shape[len(family) :]))
    return a.astype(type_name, copy=False), w


def on_card(a: Any) -> Any:
    import torch

    if isinstance(a, np.ndarray):
        return torch.from_numpy(a).cuda()
    parts = (a.indptr.astype(np.int32), a.indices.astype(np.int32), a.data)
    return torch.sparse_csr_tensor(*(torch.from_numpy(x).cuda() for x in parts), a.shape)


def vendor_product(a: Any) -> Contender:
    import torch

    x = torch.ones(a.shape[0], dtype=a.dtype, device="cuda")
    y = torch.empty_like(x)
    return Contender(
        lambda: [torch.mv(a, x, out=y) for _ in range(PRODUCTS_PER_TIMING)], lambda _: 0, PRODUCTS_PER_TIMING
    )


def imate_logdet(a: Any, error: Any) -> Contender:
    import imate

    op = imate.AffineMatrixFunction(a if isinstance(a, np.ndarray) else sp.csr_matrix(a))
    options = {
        "min_num_samples": CPU_RUN["samples"],
        "max_num_samples": CPU_RUN["samples"],
        "lanczos_degree": CPU_RUN["depth"],
    }
    options |= {"num_threads": pumice.get_threads(), "orthogonalize": 0, "parameters": [SHIFT], "seed": 0}
    return Contender(
        lambda: imate.logdet(op, method="slq", **options), lambda value: error(np.ravel(value)[0]), warm_up=lambda: 0
    )


def make_case(shape: str, type_name: str, device: str, t: Any = SHIFT) -> Case:
    warnings.simplefilter("ignore")
    a, w = make_matrix(shape, type_name)
    a = on_card(a) if device == "cuda" else a
    op, run = pumice.Operator(a), GPU_RUN if device == "cuda" else CPU_RUN
    bar = pumice.logdet(op, t=SHIFT, **run).error
    truth = pumice.logdet(op, t=SHIFT, samples=128, depth=30, seed=1).value if w is None else np.log(w + SHIFT).sum()

    def error(value: float) -> float:
        return ERROR_BOUND * abs(value - truth) / bar

    def ours(t: Any, share: int) -> Contender:
        return Contender(
            lambda: pumice.logdet(op, t=t, **run), lambda estimate: error(np.ravel(estimate.value)[0]), share
        )

    if np.ndim(t):
        return Case(ours(t, 1), {"one t": ours(SHIFT, 1)})
    if device == "cuda":
        return Case(
            ours(t, run["samples"] * run["depth"]), {"cuBLAS" if "dense" in shape else "cuSPARSE": vendor_product(a)}
        )
    return Case(ours(t, 1), {"imate": imate_logdet(a, error)} if find_spec("imate") and "float" in type_name else {})


SUITES = {
    "lanczos": Suite(
        make_case,
        {
            "cuda": {"grid128": 4, "graph2000000": 4, "dense16384": 25},
            "cpu": {"grid64": 5, "graph200000": 5, "dense4096": 5},
        },
    ),
    "many_t": Suite(
        lambda *case: make_case(*case, t=np.linspace(SHIFT, 10, 100)),
        {"cuda": {"grid128": 1 / 1.2}, "cpu": {"grid64": 1 / 1.2}},
    ),
}
