"""Seeded families of matrices. Each function takes a generator, a shape (batch, n, n) and a type."""

import numpy as np

TYPES = [np.float32, np.float64, np.complex64, np.complex128]
FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def make(name, n, dtype, batch=1, seed=0):
    rng = np.random.default_rng([seed, n, *name.encode()])
    return np.ascontiguousarray(FAMILIES[name](rng, (batch, n, n), dtype)).astype(dtype)


def mixture(n, dtype, each=1, seed=0):
    """Every family in one shuffled batch, so that unlike matrices share a cohort."""
    batch = np.concatenate([make(name, n, dtype, each, seed) for name in FAMILIES])
    return np.random.default_rng(seed).permutation(batch)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def _rotated(rng, a, dtype):
    q = np.linalg.qr(gaussian(rng, a.shape, dtype)).Q
    return q @ a @ adjoint(q)


def _shuffled(rng, a):
    orders = rng.permuted(_each(a.shape[:-1], np.arange(a.shape[-1])), axis=-1)
    return a[np.arange(len(a))[:, None, None], orders[:, :, None], orders[:, None, :]]


def _each(shape, a):
    return np.broadcast_to(a, shape)


@family
def gaussian(rng, shape, dtype):
    a = rng.standard_normal(shape)
    return a + 1j * rng.standard_normal(shape) if np.issubdtype(dtype, np.complexfloating) else a


@family
def graded(rng, shape, dtype):
    steps = np.geomspace(1, np.finfo(dtype).eps, shape[-1])
    return gaussian(rng, shape, dtype) * steps * steps[:, None]


@family
def graded_upwards(rng, shape, dtype):
    return graded(rng, shape, dtype)[:, ::-1, ::-1]


@family
def scaled_similarity(rng, shape, dtype):
    scales = float(np.finfo(dtype).eps) ** rng.uniform(-1, 1, (shape[0], 1, shape[1]))
    return gaussian(rng, shape, dtype) * scales / adjoint(scales)


@family
def wild_entries(rng, shape, dtype):
    """Balancing scales these, and often spoils their eigenvectors."""
    magnitudes = float(np.finfo(dtype).eps) ** rng.uniform(-1, 1, shape)
    return gaussian(rng, shape, dtype) * magnitudes * (rng.random(shape) < 0.5)


@family
def nearly_triangular(rng, shape, dtype):
    a = gaussian(rng, shape, dtype)
    return np.triu(a) + np.tril(a, -1) * float(np.finfo(dtype).eps) ** 2


@family
def hessenberg_of_gaussian(rng, shape, dtype):
    """Watkins's case: scaling makes the eigenvalues themselves worse."""
    return np.triu(gaussian(rng, shape, dtype), -1) * np.where(np.eye(shape[-1], k=-1), 1e-3, 1)


@family
def jordan(rng, shape, dtype):
    return _each(shape, np.eye(shape[-1], k=-1) + 2 * np.eye(shape[-1]))


@family
def defective(rng, shape, dtype):
    n = shape[-1]
    return _rotated(rng, np.eye(n) + np.eye(n, k=1) * (rng.random(shape) < 0.7), dtype)


@family
def companion(rng, shape, dtype):
    a = np.zeros(shape) + np.eye(shape[-1], k=-1) + 0 * gaussian(rng, shape, dtype)
    a[:, :1] = (gaussian(rng, shape, dtype) * 10 ** rng.uniform(-6, 6, shape))[:, :1]
    return a


@family
def permutation(rng, shape, dtype):
    return np.eye(shape[-1])[rng.permuted(_each(shape[:-1], np.arange(shape[-1])), axis=-1)]


@family
def cyclic(rng, shape, dtype):
    return _each(shape, np.roll(np.eye(shape[-1]), 1, axis=0))


@family
def symmetric(rng, shape, dtype):
    a = gaussian(rng, shape, dtype)
    return a + adjoint(a)


@family
def skew_tridiagonal(rng, shape, dtype):
    a = gaussian(rng, shape, dtype) * np.eye(shape[-1], k=1)
    return a - adjoint(a)


@family
def unitary(rng, shape, dtype):
    return np.linalg.qr(gaussian(rng, shape, dtype)).Q


@family
def repeated(rng, shape, dtype):
    return _rotated(rng, np.eye(shape[-1]) * rng.integers(-1, 2, shape), dtype)


@family
def triangular(rng, shape, dtype):
    return np.triu(gaussian(rng, shape, dtype))


@family
def shuffled_triangular(rng, shape, dtype):
    return _shuffled(rng, triangular(rng, shape, dtype))


@family
def sparse_integers(rng, shape, dtype):
    return rng.integers(-1, 2, shape) * (rng.random(shape) < 3 / max(shape[-1], 1))


@family
def rank_one(rng, shape, dtype):
    a = gaussian(rng, shape, dtype)
    return a[:, :, :1] * a[:, :1, :]


@family
def ones(rng, shape, dtype):
    return np.ones(shape)


@family
def grcar(rng, shape, dtype):
    n = shape[-1]
    return _each(shape, sum(np.eye(n, k=k) for k in range(4)) - np.eye(n, k=-1))


@family
def frank(rng, shape, dtype):
    i, j = np.indices(shape[1:])
    return _each(shape, np.triu(shape[-1] - np.maximum(i, j), -1))


@family
def zero(rng, shape, dtype):
    return np.zeros(shape)


@family
def subnormal(rng, shape, dtype):
    return gaussian(rng, shape, dtype) * float(np.finfo(dtype).smallest_subnormal) * 2000


@family
def tiny(rng, shape, dtype):
    return gaussian(rng, shape, dtype) * float(np.finfo(dtype).tiny)


@family
def huge(rng, shape, dtype):
    return gaussian(rng, shape, dtype) * (float(np.finfo(dtype).max) / (8 + 4 * shape[-1]))
