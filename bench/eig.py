"""The general eigenproblem."""

from typing import Any

import pumice

from .harness import Case, Contender, Suite, host_lapack, in_units, square_input, widened

# Xgeev takes one matrix at a time, so it is timed on a few.
CUSOLVER_MEMBERS = 4
# Above this the host takes several times as long as Xgeev.
HOST_MAX_N = 1024


def residual(a: Any, result: Any) -> float:
    _, wide, w, v = widened(a, *result)
    return in_units(wide @ v - v * w[..., None, :], a)


def cusolver(routine: str, a: Any, error: Any) -> Contender:
    import torch

    part, solve = a[:CUSOLVER_MEMBERS], getattr(torch.linalg, routine)
    return Contender(lambda: solve(part), lambda r: error(part, r), len(part) / len(a), lambda: solve(a[:1, :64, :64]))


def make_case(routine: str, error: Any, shape: str, type_name: str, device: str) -> Case:
    a = square_input(shape, type_name, device)
    peers = {"cuSOLVER": cusolver(routine, a, error)} if device == "cuda" else {}
    if device == "cpu" or a.shape[-1] <= HOST_MAX_N:
        peers["NumPy" if device == "cpu" else "MKL"] = host_lapack(routine, a, error)
    return Case(Contender(lambda: getattr(pumice, routine)(a), lambda result: error(a, result)), peers)


SUITES = {
    "eig": Suite(
        lambda *case: make_case("eig", residual, *case),
        {
            "cuda": {"4x100000": 200, "8x20000": 100, "16x10000": 70, "32x10000": 50, "64x2000": 25, "128x1000": 15},
            "cpu": {"4x20000": 4, "16x2000": 3, "32x500": 2, "64x100": 1.5, "128x32": 0.95, "400": 0.95},
        },
    ),
}
