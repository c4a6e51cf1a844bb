"""Hermitian test matrices, and the promises that eigh's results are held to."""

import numpy as np
import scipy.linalg

import families
from checks import (
    _check_normalisation,
    _in_units,
    _norm,
    _scaled,
    assert_within_bound,
    eig_residual,
    loss_of_orthogonality,
)
from families import adjoint


def from_lower(a):
    diagonal = np.eye(a.shape[-1], dtype=bool)
    return np.where(diagonal, a.real, np.tril(a, -1) + adjoint(np.tril(a, -1))).astype(a.dtype)


def tridiagonal(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def rotated(a, dtype, seed=0):
    rng = np.random.default_rng(seed)
    q = np.linalg.qr(families.gaussian(rng, a.shape, dtype)).Q
    return from_lower((q @ a @ adjoint(q)).astype(dtype))


def glued_wilkinson(n, glue, piece=21):
    beside = np.where(np.arange(1, n) % piece == 0, glue, 1.0)
    return tridiagonal(abs(np.arange(n) % piece - piece // 2).astype(float), beside)


def structured(n, dtype):
    """Spectra and tridiagonal matrices that deflate, or nearly do, in every way."""
    eps, k = float(np.finfo(dtype).eps), np.arange(n)
    graded = np.geomspace(1, eps**2, n)
    return [
        np.eye(n),
        np.diag(k % 3 - 1.0),
        np.diag(1 + eps * k),
        np.diag(1 + np.sqrt(eps) * (k % 5)),
        np.diag(graded * (-1) ** k),
        np.diag(np.where(k == 0, 1, eps)),
        tridiagonal(np.full(n, 2.0), -np.ones(n - 1)),
        tridiagonal(np.zeros(n), np.sqrt(k[1:] * (n - k[1:]))),
        tridiagonal(np.ones(n), np.full(n - 1, 4 * eps)),
        tridiagonal(graded, graded[1:]),
        tridiagonal(graded[::-1], graded[:0:-1]),
        tridiagonal(np.zeros(n), np.where(k[1:] % 2, 1, np.sqrt(eps))),
        glued_wilkinson(n, 30 * eps),
        glued_wilkinson(n, np.sqrt(eps), 7),
    ]


def mixture(n, dtype, seed=0):
    """Every kind in one shuffled batch, so that unlike matrices share a cohort."""
    given = np.array(structured(n, dtype))
    batch = [from_lower(families.mixture(n, dtype, seed=seed)), given.astype(dtype), rotated(given, dtype, seed)]
    return np.random.default_rng(seed).permutation(np.concatenate(batch))


def gaussian(n, dtype, batch=1, seed=0):
    return from_lower(families.make("gaussian", n, dtype, batch, seed))


def definite(n, dtype, batch=1, condition=10.0):
    return rotated(np.broadcast_to(np.diag(np.geomspace(1, 1 / condition, n)), (batch, n, n)), dtype, seed=1)


def check_values(a, w, places=slice(None)):
    assert w.dtype == a.real.dtype
    assert np.all(np.diff(w) >= 0)
    floor, scaled, values = _scaled(a, w[..., None, :])
    error = abs(values[..., 0, :] - np.linalg.eigvalsh(scaled)[..., places]).max(axis=-1, initial=0)
    assert_within_bound(_in_units(error, scaled, floor, a.dtype), "eigenvalues")


def check_eigh(a, w, v, places=slice(None)):
    assert v.shape == (*a.shape[:-1], w.shape[-1])
    assert v.dtype == a.dtype
    check_values(a, w, places)
    assert_within_bound(eig_residual(a, w, v), "residual")
    assert_within_bound(loss_of_orthogonality(v), "orthogonality")
    _check_normalisation(v)


def check_pencil(a, b, w, v, kind=1, places=slice(None)):
    """For one pencil of moderate scale; the bounds grow with cond(B)."""
    unit = len(a) * float(np.finfo(a.dtype).eps) * np.linalg.cond(b.astype(np.complex128))
    a, b, x = (m.astype(np.complex128) for m in (a, b, v))
    expected = scipy.linalg.eigh(a, b, type=kind, eigvals_only=True)
    assert_within_bound(abs(w - expected[places]).max() / (unit * abs(expected).max()), "eigenvalues")
    left, right = {1: (a @ x, b @ x * w), 2: (a @ b @ x, x * w), 3: (b @ a @ x, x * w)}[kind]
    size = _norm(a) * (1 if kind == 1 else _norm(b)) * np.linalg.norm(x, 2)
    assert_within_bound(_norm(left - right) / (unit * size), "residual")
    gram = adjoint(x) @ (np.linalg.solve(b, x) if kind == 3 else b @ x)
    assert_within_bound(_norm(gram - np.eye(len(w))) / unit, "orthogonality")
    _check_normalisation((v / np.linalg.norm(x, axis=0)).astype(v.dtype))
