"""The general eigenproblem."""

from typing import Any

import pumice

from .harness import Case, Contender, Suite, host_lapack, in_units, square_input, widened

# Xgeev takes one matrix at a time, so it is timed on one.
CUSOLVER_MEMBERS = 1
# Above this the host takes several times as long as Xgeev.
HOST_MAX_N = 1024
# The sum of n³ that the host is timed on.
HOST_WORK = 10**9


def residual(a: Any, result: Any) -> float:
    _, wide, w, v = widened(a, *result)
    return in_units(wide @ v - v * w[..., None, :], a)


def moment_error(a: Any, values: Any) -> float:
    """Without vectors: the sums of the eigenvalues and of their squares against the traces of A and A²."""
    module, wide, w = widened(a, values)
    first = abs(w.sum(-1) - wide.diagonal(0, -2, -1).sum(-1))
    second = abs((w * w).sum(-1) - (wide * wide.swapaxes(-1, -2)).sum((-1, -2))) / module.linalg.matrix_norm(wide)
    return in_units((first + second)[:, None, None], a)


def cusolver(routine: str, a: Any, error: Any) -> Contender:
    import torch

    part, solve = a[:CUSOLVER_MEMBERS], getattr(torch.linalg, routine)
    return Contender(lambda: solve(part), lambda r: error(part, r), len(part) / len(a), lambda: solve(a[:1, :64, :64]))


def make_case(routine: str, error: Any, shape: str, type_name: str, device: str) -> Case:
    a = square_input(shape, type_name, device)
    peers = {"cuSOLVER": cusolver(routine, a, error)} if device == "cuda" else {}
    if device == "cpu" or a.shape[-1] <= HOST_MAX_N:
        most = None if device == "cpu" else max(pumice.get_threads(), HOST_WORK // a.shape[-1] ** 3)
        peers["NumPy" if device == "cpu" else "MKL"] = host_lapack(routine, a, error, most)
    return Case(Contender(lambda: getattr(pumice, routine)(a), lambda result: error(a, result)), peers)


SMALL_BATCHES = {"4x100000": 200, "8x20000": 100, "16x10000": 70, "32x10000": 50, "64x2000": 25, "128x1000": 15}
LARGER_BATCHES = dict.fromkeys(["256x256", "512x64", "1024x16"], 10)
SINGLE = dict.fromkeys(["256", "512", "1024", "2048", "4096", "8192"], 3)
ONE_CORE = {"4x20000": 4, "16x2000": 3, "32x500": 2, "64x100": 1.5, "128x32": 0.95, "400": 0.95}

SUITES = {
    "eig": Suite(
        lambda *case: make_case("eig", residual, *case),
        {"cuda": SMALL_BATCHES | LARGER_BATCHES | SINGLE, "cpu": ONE_CORE},
    ),
    "eigvals": Suite(lambda *case: make_case("eigvals", moment_error, *case), {"cuda": SINGLE, "cpu": {"400": 0.95}}),
}
