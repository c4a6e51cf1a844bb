"""Lanczos quadrature.

Shapes: gridN is the Laplacian on N³ points, graphN a power-law graph of N nodes, and denseN a dense kernel matrix.
The error is the distance from the true logdet in units of the reported error, times 10.

lanczos: on the GPU one step of one probe beside one product; on the CPU the same probes and depth as imate.
equal_error: imate's time is scaled to the number of probes that gives it our measured error.
nonzeros: making the operator and a sum, for each million nonzeros.
"""

import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

import pumice

from .harness import ERROR_BOUND, Case, Contender, Suite

SHIFT = 0.5
MEAN_DEGREE = 16
RUNS = {"cuda": {"samples": 256, "depth": 100}, "cpu": {"samples": 32, "depth": 30}}
SHORT_RUNS = {"cuda": {"samples": 64, "depth": 50}, "cpu": {"samples": 16, "depth": 20}}
PRODUCTS_PER_TIMING = 20
MOST_IMATE_PROBES = 256
SEEDS = 16


def arrays_for(device: str) -> Any:
    return np if device == "cpu" else __import__("torch")


def compressed(rows: Any, columns: Any, values: Any, n: int, device: str) -> Any:
    """From entries in order."""
    xp = arrays_for(device)
    starts = xp.searchsorted(rows, xp.arange(n + 1, device=device))
    starts, columns = (xp.asarray(x, dtype=xp.int32) for x in (starts, columns))
    if device == "cpu":
        return sp.csr_matrix((values, columns, starts), (n, n))
    return xp.sparse_csr_tensor(starts, columns, values, (n, n))


def grid(side: int, dtype: Any, device: str) -> tuple[Any, Any]:
    xp, n = arrays_for(device), side**3
    points, steps = xp.arange(n, device=device), [-(side**2), -side, -1, 0, 1, side, side**2]
    inside = [points // abs(d) % side != (0 if d < 0 else side - 1) if d else points >= 0 for d in steps]
    rows, which = xp.where(xp.stack(inside, 1))
    values = xp.asarray([-1, -1, -1, 6, -1, -1, -1], dtype=dtype, device=device)[which]
    w = 2 - 2 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1))
    a = compressed(rows, rows + xp.asarray(steps, device=device)[which], values, n, device)
    return a, w[:, None, None] + w[:, None] + w


def graph(n: int, dtype: Any, device: str) -> tuple[Any, None]:
    """The normalised Laplacian of a Chung-Lu graph whose degrees have a power law of exponent 2.5, in random order."""
    xp, rng = arrays_for(device), np.random.default_rng(0)
    order, draws = (xp.asarray(x, device=device) for x in (rng.permutation(n), rng.random((2, n * MEAN_DEGREE // 2))))
    i, j = order[xp.asarray(n * draws**3, dtype=xp.int64)]
    places = xp.unique(xp.concatenate([i * n + j, j * n + i, xp.arange(n, device=device) * (n + 1)]))
    rows, columns = places // n, places % n
    scales = xp.asarray((xp.bincount(rows) - 1).clip(1), dtype=xp.float64) ** -0.5
    values = xp.where(rows == columns, 1, -scales[rows] * scales[columns])
    return compressed(rows, columns, xp.asarray(values, dtype=dtype), n, device), None


def dense(n: int, dtype: Any, device: str) -> tuple[Any, Any]:
    """An exponential kernel on a circle."""
    xp, column = arrays_for(device), np.exp(-np.minimum(np.arange(n), n - np.arange(n)) / 5)
    column[column < 1e-30] = 0  # subnormal numbers would slow a CPU down
    places = xp.arange(n, device=device)
    return xp.asarray(column, dtype=dtype, device=device)[places[:, None] - places], np.fft.fft(column).real


@cache
def problem(shape: str, type_name: str, device: str) -> tuple[Any, pumice.Operator, float]:
    """The matrix, its operator, and its logdet: exact, or else far nearer than any run here comes."""
    warnings.simplefilter("ignore")
    family = shape.rstrip("0123456789")
    make = {"grid": grid, "graph": graph, "dense": dense}[family]
    a, w = make(int(shape[len(family) :]), getattr(arrays_for(device), type_name), device)
    op = pumice.Operator(a)
    long_run = {"rtol": 1e-9, "seed": SEEDS, "max_samples": 256, "depth": 12}
    return a, op, pumice.logdet(op, t=SHIFT, **long_run).value if w is None else np.log(w + SHIFT).sum()


def in_bars(truth: float) -> Any:
    return lambda estimate: ERROR_BOUND / 2 * abs(np.ravel(estimate.value)[0] - truth) / np.ravel(estimate.error)[0]


def ours(shape: str, type_name: str, device: str, share: float = 1, t: Any = SHIFT, **options: Any) -> Contender:
    _, op, truth = problem(shape, type_name, device)
    return Contender(lambda: pumice.logdet(op, t=t, **options), in_bars(truth), share)


def vendor_product(a: Any) -> Contender:
    import torch

    x = torch.ones(a.shape[0], dtype=a.dtype, device="cuda")
    y = torch.empty_like(x)
    return Contender(
        lambda: [torch.mv(a, x, out=y) for _ in range(PRODUCTS_PER_TIMING)], lambda _: 0, PRODUCTS_PER_TIMING
    )


def imate_logdet(shape: str, type_name: str, depth: int, wanted_error: float | None = None) -> dict[str, Contender]:
    """With `wanted_error`, it runs the probes that bring its standard error to that, up to a limit."""
    if not find_spec("imate") or "complex" in type_name:
        return {}
    import imate

    a, _, truth = problem(shape, type_name, "cpu")
    op, count = imate.AffineMatrixFunction(a), RUNS["cpu"]["samples"]
    options = {"lanczos_degree": depth, "orthogonalize": 0, "num_threads": pumice.get_threads(), "seed": 0}

    def run() -> Any:
        probes = {"min_num_samples": count, "max_num_samples": count}
        _, info = imate.logdet(op, method="slq", parameters=[SHIFT], return_info=True, **options, **probes)
        return np.ravel(info["convergence"]["samples"])

    deviation = np.sqrt(np.mean((run() - truth) ** 2))
    if wanted_error is not None:
        count = min(int((deviation / wanted_error) ** 2) + 1, MOST_IMATE_PROBES)
        print(f"# imate: {count} probes; standard error {deviation / count**0.5:.3g}")
    error = deviation / count**0.5
    return {"imate": Contender(run, lambda x: ERROR_BOUND / 4 * abs(x.mean() - truth) / error, warm_up=lambda: 0)}


def lanczos_case(shape: str, type_name: str, device: str) -> Case:
    run = RUNS[device]
    if device == "cpu":
        return Case(ours(shape, type_name, device, **run), imate_logdet(shape, type_name, run["depth"]))
    peer = {"cuBLAS" if "dense" in shape else "cuSPARSE": vendor_product(problem(shape, type_name, device)[0])}
    return Case(ours(shape, type_name, device, run["samples"] * run["depth"], **run), peer)


def equal_error_case(shape: str, type_name: str, device: str) -> Case:
    """We are asked for half the error bar of the lanczos case, and our true error is measured over several seeds."""
    _, op, truth = problem(shape, type_name, device)
    options = {"method": "slq", "rtol": 0, "atol": pumice.logdet(op, t=SHIFT, **RUNS["cpu"]).error / 2}
    estimates = [pumice.logdet(op, t=SHIFT, seed=seed, **options) for seed in range(SEEDS)]
    error = np.sqrt(np.mean([(estimate.value - truth) ** 2 for estimate in estimates]))
    print(f"# {estimates[0].samples} probes of depth {estimates[0].depth}; root-mean-square error {error:.3g}")
    return Case(ours(shape, type_name, device, **options), imate_logdet(shape, type_name, estimates[0].depth, error))


def many_t_case(*case: str) -> Case:
    run = SHORT_RUNS[case[2]]
    return Case(ours(*case, t=np.linspace(SHIFT, 10, 100), **run), {"one t": ours(*case, **run)})


def nonzeros_case(shape: str, type_name: str, device: str) -> Case:
    a, _, truth = problem.__wrapped__(shape, type_name, device)
    millions = (a.nnz if device == "cpu" else len(a.values())) / 1e6
    return Case(Contender(lambda: pumice.logdet(a, t=SHIFT, **SHORT_RUNS[device]), in_bars(truth), millions), {})


CPU_TARGETS = {"grid64": 5, "graph200000": 5, "dense4096": 5}
GROWING = dict.fromkeys(["grid76", "grid113", "grid166", "grid244"], 0)
SUITES = {
    "lanczos": Suite(
        lanczos_case,
        {"cuda": {"grid128": 4, "graph2000000": 4, "dense16384": 25}, "cpu": dict.fromkeys(CPU_TARGETS, 0)},
    ),
    "equal_error": Suite(equal_error_case, {"cuda": {}, "cpu": CPU_TARGETS}),
    "many_t": Suite(many_t_case, {"cuda": {"grid128": 1 / 1.2}, "cpu": {"grid64": 1 / 1.2}}),
    "nonzeros": Suite(nonzeros_case, {"cuda": GROWING, "cpu": GROWING}),
}
