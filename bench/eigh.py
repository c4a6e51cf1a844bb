"""The Hermitian eigenproblem, standard and generalized."""

from functools import partial
from typing import Any

import numpy as np

import pumice

from .cusolver import hegvdx, syev_batched, syevd, syevj_batched
from .harness import Case, Contender, Suite, host_lapack, in_units, square_input, widened

JACOBI_MAX_N = 32  # syevjBatched's limit
SYEV_BATCHED_MAX_BATCH = 100_000  # beyond which it asks for more memory than a card has
TENTH = 10
WARM_UP_MAX_N = 4096


def adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def hermitian_input(shape: str, type_name: str, device: str) -> Any:
    a = square_input(shape, type_name, device)
    return (a + adjoint(a)) / 2


def identity_like(module: Any, gram: Any) -> Any:
    return module.eye(gram.shape[-1], **({} if module is np else {"device": gram.device}))


def pair_error(a: Any, result: Any, b: Any = None) -> float:
    """The larger of the residual and the loss of orthogonality."""
    module, wide, w, v = widened(a, *result)
    image = v if b is None else widened(b)[1] @ v
    gram = adjoint(v) @ image
    loss = float(module.linalg.matrix_norm(gram - identity_like(module, gram)).max())
    eps = float(np.finfo(str(a.dtype).removeprefix("torch.")).eps)
    return max(in_units(wide @ v - image * w[..., None, :], a), loss / (a.shape[-1] * eps))


def value_error(a: Any, result: Any) -> float:
    """By the trace and the Frobenius norm, which the eigenvalues must give."""
    module, wide, w = widened(a, result)
    norms = module.linalg.matrix_norm(wide) - module.linalg.matrix_norm(w[..., None])
    traces = wide.diagonal(0, -2, -1).sum(-1) - w.sum(-1)
    return in_units((abs(norms) + abs(traces) / a.shape[-1])[..., None, None], a)


def make_case(routine: str, shape: str, type_name: str, device: str) -> Case:
    a = hermitian_input(shape, type_name, device)
    has_vectors = routine == "eigh"
    error = pair_error if has_vectors else value_error
    ours = Contender(lambda: getattr(pumice, routine)(a), partial(error, a))
    if device == "cpu":
        return Case(ours, {"NumPy": host_lapack(routine, a, error)})
    solvers = {"syevd": syevd} if len(a) == 1 else {}
    if 1 < len(a) <= SYEV_BATCHED_MAX_BATCH:
        solvers["XsyevBatched"] = syev_batched
    if len(a) > 1 and a.shape[-1] <= JACOBI_MAX_N:
        solvers["syevjBatched"] = syevj_batched
    peers = {name: Contender(solver(a, has_vectors), ours.error) for name, solver in solvers.items()}
    if len(a) == 1 and a.shape[-1] > 2 * WARM_UP_MAX_N:
        peers["syevd"].warm_up = syevd(a[:, :WARM_UP_MAX_N, :WARM_UP_MAX_N].contiguous(), has_vectors)
    return Case(ours, peers)


def make_pencil_case(shape: str, type_name: str, device: str) -> Case:
    """The lowest tenth, with a B whose condition number is about 6."""
    a = hermitian_input(shape, type_name, device)
    n, count = a.shape[-1], max(1, a.shape[-1] // TENTH)
    b = a @ a / (n * (2 if "complex" in type_name else 1))
    b[..., range(n), range(n)] += 0.375
    ours = Contender(lambda: pumice.eigh(a, b, subset_by_index=(0, count - 1)), lambda result: pair_error(a, result, b))
    if device == "cuda":
        return Case(ours, {"hegvdx": Contender(hegvdx(a, b, count), ours.error)})
    import scipy.linalg

    return Case(ours, {"SciPy": Contender(lambda: scipy.linalg.eigh(a, b, subset_by_index=(0, count - 1)), ours.error)})


ON_ONE_CORE = {"3x20000": 5, "8x5000": 5, "16x2000": 2, "32x500": 2, "64x100": 0.95, "200x4": 0.95, "1000": 0.95}
SUITES = {
    "eigh": Suite(
        partial(make_case, "eigh"),
        {"cuda": dict.fromkeys(["256", "512", "1024", "2048", "4096", "8192", "16384"], 2), "cpu": ON_ONE_CORE},
    ),
    "eigh-batch": Suite(
        partial(make_case, "eigh"),
        {
            "cuda": {"3x1000000": 60, "8x20000": 4}
            | dict.fromkeys(["16x10000", "32x10000", "64x2000", "128x1000", "256x256", "512x64"], 2)
            | {"1024x16": 3},
            "cpu": {},
        },
    ),
    "eigvalsh": Suite(
        partial(make_case, "eigvalsh"),
        {"cuda": {str(256 << k): 2 if k < 5 else 4 for k in range(7)}, "cpu": ON_ONE_CORE},
    ),
    "pencil": Suite(make_pencil_case, {"cuda": {"512": 2, "2048": 2, "4096": 3, "8192": 3}, "cpu": {"1000": 0.95}}),
}
