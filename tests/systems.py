"""Inputs and checks for the tests of the factorisations."""

import numpy as np
import pytest

import families
import pumice

# Tuning that takes small inputs down each path.
BLOCKED = {
    "factor_cpu_team_max_n": 0,
    "factor_gpu_team_max_n": 0,
    "lu_cpu_by_rows_max_n": 20,
    "factor_base": 8,
    "factor_depth": 32,
    "factor_narrow_depth": 32,
    "cholesky_strip": 12,
    "lu_panel": 16,
    "lu_panel_entries": 0,
    "qr_gpu_team_max_work": 0,
}
PATHS = {"default": {}, "blocked": BLOCKED, "one lane": {"cpu_vector_bytes": 0, "gpu_shared_bytes": 0}}


@pytest.fixture(params=PATHS)
def path(request):
    with pumice.tuning(**PATHS[request.param]):
        yield


def gaussian(dtype, *shape, seed=0):
    """The seed may be a generator, to go on with."""
    return families.gaussian(np.random.default_rng(seed), shape, dtype).astype(dtype)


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


def conditioned(dtype, n, condition, is_definite=False):
    """With singular values spread evenly in their logarithm."""
    u, v = np.linalg.qr(gaussian(np.result_type(dtype, np.float64), 2, n, n)).Q
    a = (u * np.geomspace(1, 1 / condition, n)) @ (u if is_definite else v).conj().T
    return ((a + a.conj().T) / 2 if is_definite else a).astype(dtype)


def wilkinson(dtype, n):
    """Well conditioned, yet partial pivoting doubles its last column at every step."""
    a = np.eye(n) - np.tri(n, k=-1)
    a[:, -1] = 1
    return a.astype(dtype)


def assert_solves(a, x, b, units=2):
    assert x.dtype == a.dtype
    assert x.shape == b.shape
    assert_small(a.astype(np.clongdouble) @ x - b, a, x, units)
