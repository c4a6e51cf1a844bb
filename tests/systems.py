"""Inputs and checks for the tests of the factorisations."""

import numpy as np

# Tuning that takes small inputs down each path.
BLOCKED = {
    "factor_cpu_team_max_n": 0,
    "factor_gpu_team_max_n": 0,
    "factor_base": 8,
    "factor_depth": 16,
    "factor_narrow_depth": 16,
    "cholesky_strip": 12,
    "lu_panel": 16,
}
PATHS = {"default": {}, "blocked": BLOCKED, "one lane": {"cpu_vector_bytes": 0, "gpu_shared_bytes": 0}}


def gaussian(dtype, *shape, seed=0):
    re, im = np.random.default_rng(seed).standard_normal((2, *shape))
    return (re + 1j * im if np.issubdtype(dtype, np.complexfloating) else re).astype(dtype)


def definite(dtype, batch, n):
    """Hermitian, with a diagonal near 1."""
    x = gaussian(dtype, batch, n, n + 4)
    a = x @ x.conj().swapaxes(-1, -2) / (2 * n + 8)
    return (a + a.conj().swapaxes(-1, -2)) / 2


def norm(a):
    return np.sqrt((abs(a.astype(np.clongdouble)) ** 2).sum(axis=(-1, -2)))


def assert_small(residual, a, x=None, units=2):
    """In units of n eps ‖a‖ ‖x‖, allowing for the spacing of the subnormal numbers."""
    limits, n = np.finfo(a.dtype), max(a.shape[-2:])
    size = (norm(a) * limits.eps + n * np.longdouble(limits.smallest_subnormal)) * (1 if x is None else norm(x))
    assert (norm(residual) <= units * n * size).all()
