"""The thin singular value decomposition. A shape is N, NxBATCH, or M,N for one tall matrix."""

from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import pumice

from .cusolver import gesvdp
from .eigh import adjoint, identity_like
from .harness import Case, Contender, Suite, gaussian, in_units, square_input, widened

JACOBI_MAX_N = 32  # of gesvdjBatched, which PyTorch calls up to there
GESVD_MAX_N = 1024  # beyond which it takes seconds


def make_input(shape: str, type_name: str, device: str) -> Any:
    if "," not in shape:
        return square_input(shape, type_name, device)
    return gaussian(type_name, device, 1, *map(int, shape.split(",")))


def triplet_error(a: Any, result: Any) -> float:
    module, wide, u, s, vh = widened(a, *result)
    grams = adjoint(u) @ u, vh @ adjoint(vh)
    loss = max(float(module.linalg.matrix_norm(gram - identity_like(module, gram)).max()) for gram in grams)
    eps = float(np.finfo(str(a.dtype).removeprefix("torch.")).eps)
    return max(in_units(wide - u * s[..., None, :] @ vh, a), loss / (a.shape[-1] * eps))


def value_error(a: Any, result: Any) -> float:
    module, wide, s = widened(a, result)
    return in_units((module.linalg.matrix_norm(wide) - module.linalg.matrix_norm(s[..., None]))[..., None, None], a)


def torch_svd(a: Any, driver: str) -> Any:
    return partial(__import__("torch").linalg.svd, a, False, driver=driver)


def make_case(has_vectors: bool, shape: str, type_name: str, device: str) -> Case:
    a = make_input(shape, type_name, device)
    error = partial(triplet_error if has_vectors else value_error, a)
    ours = Contender(partial(pumice.svd, a, False) if has_vectors else partial(pumice.svdvals, a), error)
    if device == "cpu":
        threadpool_limits(pumice.get_threads(), "blas")
        return Case(ours, {"NumPy": Contender(partial(np.linalg.svd, a, False, has_vectors), error)})
    if len(a) == 1:
        runs = {"gesvdp": gesvdp(a, has_vectors)}
        if has_vectors and a.shape[-1] <= GESVD_MAX_N:
            runs["gesvd"] = torch_svd(a, "gesvd")
    elif a.shape[-1] <= JACOBI_MAX_N:
        runs = {"gesvdjBatched": torch_svd(a, "gesvdj")}
    else:
        runs = {"gesvda": torch_svd(a, "gesvda")}
    # Most of these stop at tolerances of their own, so their times count whatever their errors.
    peers = {name: Contender(run, lambda _: 0) for name, run in runs.items()}
    return Case(ours, peers)


SUITES = {
    "svd": Suite(
        partial(make_case, True),
        {
            "cuda": dict.fromkeys(["256", "1024", "4096", "8192", "100000,256", "20000,2000"], 2),
            "cpu": {"3x20000": 5, "8x5000": 5, "16x2000": 2, "32x500": 2, "64x100": 0.95, "400": 0.95},
        },
    ),
    "svd-batch": Suite(
        partial(make_case, True),
        {
            "cuda": {"3x1000000": 1000, "8x20000": 30, "16x10000": 8, "32x10000": 3}
            | dict.fromkeys(["64x2000", "128x1000", "512x64"], 1),
            "cpu": {},
        },
    ),
    "svdvals": Suite(partial(make_case, False), {"cuda": {"4096": 3}, "cpu": {"400": 0.95}}),
}
