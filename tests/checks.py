"""The promises that results are held to, evaluated in double precision."""

import sys

import numpy as np
from scipy.optimize import linear_sum_assignment

import pumice
from families import adjoint

BOUND = 20  # times n eps


# The measures take NumPy arrays or PyTorch tensors, and give a value for each member.


def module_of(x):
    return sys.modules[type(x).__module__.partition(".")[0]]


def widened(x):
    return module_of(x).asarray(x, dtype=module_of(x).complex128)


def epsilon(x):
    return float(module_of(x).finfo(x.dtype).eps)


def smallest_subnormal(x):
    return float(module_of(x).finfo(x.dtype).tiny) * epsilon(x)


def times_power_of_two(x, exponent):
    """Exact but for underflow; in two steps, since the power itself may be out of range."""
    powers = module_of(x).asarray(np.ldexp(1.0, np.arange(-1022, 1023)), device=x.device)
    place = exponent.clip(-2044, 2044) + 2044
    return x * powers[place // 2] * powers[(place + 1) // 2]


def exponent_of(a):
    """Of each member's largest real or imaginary part."""
    xp, wide = module_of(a), widened(a)
    if 0 in a.shape[-2:]:
        return np.zeros((*a.shape[:-2], 1, 1), int)
    return xp.frexp(xp.amax(xp.maximum(abs(wide.real), abs(wide.imag)), axis=(-1, -2), keepdims=True))[1]


def _scaled(a, *others):
    """Widens the arrays and scales each member, exactly, so that a's largest entry is near 1."""
    exponent = -exponent_of(a)
    floor = times_power_of_two(widened(0 * exponent).real + smallest_subnormal(a), exponent)[..., 0, 0]
    return floor, *(times_power_of_two(widened(x), exponent) for x in (a, *others))


def _norm(a):
    return module_of(a).linalg.matrix_norm(a)


def _in_units(error, scaled, floor, dtype):
    n, eps = max(*scaled.shape[-2:], 1), float(module_of(scaled).finfo(dtype).eps)
    return error / (n * (eps * _norm(scaled) + floor) + 1e-300)


def eig_residual(a, w, v, left=False):
    """‖A V - V Λ‖_F in units of n eps ‖A‖_F."""
    (floor, scaled, values), v = _scaled(a, w[..., None, :]), widened(v)
    error = adjoint(scaled) @ v - v * values.conj() if left else scaled @ v - v * values
    return _in_units(_norm(error), scaled, floor, a.dtype)


def schur_residual(a, t, z):
    floor, scaled, form = _scaled(a, t)
    return _in_units(_norm(scaled - widened(z) @ form @ adjoint(widened(z))), scaled, floor, a.dtype)


def svd_residual(a, u, s, vh):
    k = s.shape[-1]
    floor, scaled, values = _scaled(a, s[..., None, :])
    return _in_units(_norm(scaled - widened(u[..., :k]) * values @ widened(vh[..., :k, :])), scaled, floor, a.dtype)


def loss_of_orthogonality(v, b=None):
    wide = widened(v)
    gram = adjoint(wide) @ (wide if b is None else b @ wide)
    return _norm(gram - module_of(v).eye(v.shape[-1], device=v.device)) / (max(v.shape[-2], 1) * epsilon(v))


def assert_within_bound(units, what):
    assert np.all(units <= BOUND), f"{what}: {np.max(units):.3g} n eps, at members {np.argwhere(~(units <= BOUND))[:5]}"


def _check_normalisation(v):
    eps = float(np.finfo(v.dtype).eps)
    moduli = abs(v.astype(np.complex128))
    assert np.all(abs(np.linalg.norm(moduli, axis=-2) - 1) <= (4 + v.shape[-1]) * eps)
    # Entries within rounding of the threshold may fall on either side of it.
    ratio = moduli / moduli.max(axis=-2, keepdims=True, initial=0)
    may_anchor, must_anchor = ratio >= 1 - np.sqrt(eps) - 8 * eps, ratio >= 1 - np.sqrt(eps) + 8 * eps
    is_first = np.cumsum(must_anchor, axis=-2) - must_anchor == 0
    assert np.all(np.any(may_anchor & is_first & (v.imag == 0) & (v.real > 0), axis=-2))


def _check_conjugate_pairs(w, v, is_tiny):
    opens, closes = w.imag > 0, w.imag < 0
    assert np.array_equal(np.roll(opens, 1, axis=-1), closes)
    assert not np.any(opens[..., -1:])
    assert np.array_equal(w[opens].conj(), w[closes])
    columns = v.swapaxes(-1, -2)
    assert np.array_equal(columns[opens].conj(), columns[closes])
    assert not np.any(columns[~opens & ~closes & ~is_tiny].imag)


def check_eig(a, w, v, left=False):
    assert w.shape == a.shape[:-1]
    assert v.shape == a.shape
    assert w.dtype == v.dtype == np.result_type(a.dtype, np.complex64)
    assert_within_bound(eig_residual(a, w, v, left), "residual")
    _check_normalisation(v)
    if np.isrealobj(a):  # the imaginary part of a tiny matrix's pair can underflow
        is_tiny = abs(a).max(axis=(-1, -2), initial=0)[..., None] < np.finfo(a.dtype).tiny
        _check_conjugate_pairs(w, v, is_tiny)


def check_schur(a, t, z):
    assert t.shape == z.shape == a.shape
    assert t.dtype == z.dtype == a.dtype
    assert_within_bound(schur_residual(a, t, z), "residual")
    assert_within_bound(loss_of_orthogonality(z), "orthogonality")
    assert not np.any(np.tril(t, -2 if np.isrealobj(a) else -1))
    below, diagonal, above = (np.diagonal(t, k, -2, -1) for k in (-1, 0, 1))
    blocks = below != 0
    assert not np.any(blocks[..., 1:] & blocks[..., :-1])
    assert np.array_equal(diagonal[..., 1:][blocks], diagonal[..., :-1][blocks])
    assert np.all(np.sign(below[blocks]) * np.sign(above[blocks]) <= 0)


def check_eig_and_schur(a, device):
    w, left, right = pumice.eig(a, left=True, device=device)
    check_eig(a, w, right)
    check_eig(a, w, left, left=True)
    assert np.array_equal(pumice.eigvals(a, device=device), w)
    check_schur(a, *pumice.schur(a, device=device))


def spectral_distance(w, expected):
    """The largest gap in the best matching of two lists of eigenvalues."""
    gaps = abs(np.asarray(w, np.complex128)[:, None] - np.asarray(expected)[None, :])
    return gaps[linear_sum_assignment(gaps)].max(initial=0)
