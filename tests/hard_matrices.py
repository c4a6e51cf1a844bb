"""Seeded batches from every family, and from more whose difficulty varies from member to member, at any scale."""

import numpy as np

import families
import hermitian
from families import adjoint, gaussian

FAMILIES = dict(families.FAMILIES)


def family(function):
    FAMILIES[function.__name__] = function
    return function


def _small(rng, shape, dtype, power):
    """Numbers from eps^power to 1, spread evenly in their logarithm."""
    return np.exp(np.log(float(np.finfo(dtype).eps)) * power * rng.random(shape))


def _one_small_each(rng, shape, dtype, power):
    return _small(rng, (shape[0], 1, 1), dtype, power)


def _band(n, low, high):
    return np.tri(n, k=high) - np.tri(n, k=low - 1)


@family
def clustered(rng, shape, dtype):
    values = rng.integers(-1, 2, shape) + _one_small_each(rng, shape, dtype, 1.2) * rng.standard_normal(shape)
    return families._rotated(rng, np.eye(shape[-1]) * values, dtype)


@family
def rank_deficient(rng, shape, dtype):
    kept = np.arange(shape[-1]) < rng.integers(0, shape[-1], (shape[0], 1, 1))
    return gaussian(rng, shape, dtype) * kept @ gaussian(rng, shape, dtype)


@family
def semidefinite(rng, shape, dtype):
    a = gaussian(rng, shape, dtype) * _small(rng, (shape[0], 1, shape[1]), dtype, 1)
    return a @ adjoint(a)


@family
def zero_rows_and_columns(rng, shape, dtype):
    kept = rng.random(shape) < 0.7
    return gaussian(rng, shape, dtype) * kept[:, :, :1] * kept[:, -1:, :]


@family
def wild_rows(rng, shape, dtype):
    return gaussian(rng, shape, dtype) * _small(rng, (*shape[:2], 1), dtype, 6)


@family
def wild_columns(rng, shape, dtype):
    return adjoint(wild_rows(rng, shape, dtype))


@family
def whole_range(rng, shape, dtype):
    limits = np.finfo(dtype)
    return gaussian(rng, shape, dtype) * np.exp2(rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 16, shape))


@family
def wild_tridiagonal(rng, shape, dtype):
    return gaussian(rng, shape, dtype) * _small(rng, shape, dtype, 4) * _band(shape[-1], -1, 1)


@family
def wild_bidiagonal(rng, shape, dtype):
    return np.triu(wild_tridiagonal(rng, shape, dtype))


@family
def integer_tridiagonal(rng, shape, dtype):
    return rng.integers(-2, 3, shape) * _band(shape[-1], -1, 1)


@family
def perturbed_jordan(rng, shape, dtype):
    noise = gaussian(rng, shape, dtype) * _one_small_each(rng, shape, dtype, 3) * (rng.random(shape) < 0.3)
    return np.eye(shape[-1], k=1) + np.eye(shape[-1]) * rng.integers(2, size=(shape[0], 1, 1)) + noise


@family
def weighted_permutation(rng, shape, dtype):
    return families.permutation(rng, shape, dtype) * gaussian(rng, shape, dtype) * _small(rng, shape, dtype, 2)


@family
def coupled_swaps(rng, shape, dtype):
    """Shifts stagnate on these."""
    n = shape[-1]
    swaps = np.kron(np.eye(n), [[0, 1], [1, 0]])[:n, :n]
    coupling = np.roll(np.diag(np.arange(n) % 2), 1, axis=0) * _one_small_each(rng, shape, dtype, 1)
    return swaps * np.where(np.tri(n), rng.choice([-1, 1], (shape[0], 1, 1)), 1) + coupling


@family
def nearly_skew(rng, shape, dtype):
    a = families.skew_tridiagonal(rng, shape, dtype) * np.exp2(rng.integers(-8, 1, (shape[0], 1, 1)))
    return a * (1 + float(np.finfo(dtype).eps) * rng.integers(-2, 3, shape))


@family
def deflating(rng, shape, dtype):
    return rng.choice(np.array(hermitian.structured(shape[-1], dtype)), shape[0])


@family
def growing(rng, shape, dtype):
    """Partial pivoting nearly doubles the last column at every step."""
    a = np.eye(shape[-1]) - np.tri(shape[-1], k=-1) * (1 - rng.random(shape) * _one_small_each(rng, shape, dtype, 1))
    a[..., -1] = 1
    return a


def _at_any_scale(rng, a):
    """From just above the smallest subnormal to where n times the largest entry would overflow."""
    limits = np.finfo(a.dtype)
    wanted = rng.integers(limits.minexp - limits.nmant, limits.maxexp - 1 - a.shape[-1].bit_length(), (len(a), 1, 1))
    parts = a.view(limits.dtype)
    return np.ldexp(parts, (wanted - np.frexp(abs(parts).max(axis=(1, 2), keepdims=True))[1]).astype("i")).view(a.dtype)


def batch(n, dtype, count, seed):
    """The matrices, of which a quarter are moved to any scale, and each one's family. Unlike ones share a cohort."""
    rng = np.random.default_rng([seed, n, families.TYPES.index(dtype)])
    a, kinds = np.empty((count, n, n), dtype), rng.integers(len(FAMILIES), size=count)
    for kind, make in enumerate(FAMILIES.values()):
        if members := np.count_nonzero(kinds == kind):
            a[kinds == kind] = make(rng, (members, n, n), dtype)
    a[::4] = _at_any_scale(rng, a[::4])
    return a, kinds
