"""Small hard matrices through each decomposition: 10^4 of them times --effort, so 10^7 with --effort 1000.

Each decomposition gives its statuses, and its errors in units of the promised n eps. On a card PyTorch measures them.
"""

import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

import hard_matrices
import pumice
from checks import (
    BOUND,
    _in_units,
    _norm,
    _scaled,
    eig_residual,
    epsilon,
    exponent_of,
    loss_of_orthogonality,
    module_of,
    schur_residual,
    smallest_subnormal,
    svd_residual,
    times_power_of_two,
    widened,
)
from families import TYPES, adjoint
from support import is_slow

MATRICES = 10**4
SHARES = {n: 1 / (n + 4) for n in range(1, 33)} | {n: 4 / n**2 for n in (33, 37, 48, 63, 65, 77, 97, 128, 130)}
QUIETLY = {"on_error": "nan", "return_status": True}


def unless(holds):
    """An error for a property that must hold exactly."""
    return module_of(holds).where(holds.reshape(len(holds), -1).all(axis=-1), 0.0, np.inf)


def is_in_order(lesser, greater):
    return unless((lesser > greater).sum(axis=-1) == 0)


def like(a, wide):
    xp = module_of(a)
    return xp.asarray(wide if "complex" in str(a.dtype) else wide.real, dtype=a.dtype)


def identity(a):
    return module_of(a).eye(a.shape[-1], dtype=a.dtype, device=a.device)


def from_lower(a):
    below = module_of(a).tril(a, -1)
    return below + adjoint(below) + identity(a) * a.real


def oblong(a):
    n = a.shape[-1]
    return a[..., : (n + 1) // 2] if n % 2 else a[..., : 2 * n // 3, :]


def shifted_gram(a, least_shift):
    """G Gᴴ / ‖G‖² + δ I for G = a, and δ, which varies from the least shift to 1."""
    shifts = least_shift ** (np.arange(len(a)) % 11 / 10)
    shifts, g = module_of(a).asarray(shifts[:, None, None], device=a.device), _scaled(a)[1]
    return g @ adjoint(g) / (_norm(g)[:, None, None] ** 2 + 1e-300) + shifts * identity(g), shifts


def distance(a, values, others):
    floor, scaled, first, second = _scaled(a, values[:, None], others[:, None])
    return _in_units(module_of(a).amax(abs(first - second), axis=(1, 2)), scaled, floor, a.dtype)


def eig(a, device):
    w, left, right, status = pumice.eig(a, left=True, device=device, **QUIETLY)
    floor, scaled, values = _scaled(a, w[:, None])
    others = module_of(a).asarray(np.random.default_rng(0).permutation(len(a)), device=a.device)
    lengths = module_of(a).linalg.vector_norm(widened(module_of(a).concat((left, right), axis=-1)), axis=-2)
    return status, {
        "residual": eig_residual(a, w, right),
        "left residual": eig_residual(a, w, left, left=True),
        "length": module_of(a).amax(abs(lengths - 1), axis=-1) / (a.shape[-1] * epsilon(a)),
        "trace": _in_units(abs(((scaled - values) * identity(scaled)).sum(axis=(1, 2))), scaled, floor, a.dtype),
        "eigvals in another order": unless(pumice.eigvals(a[others], device=device, on_error="nan") == w[others]),
    }


def schur(a, device):
    t, z, status = pumice.schur(a, device=device, **QUIETLY)
    form = unless(module_of(a).tril(t, -1 if "complex" in str(a.dtype) else -2) == 0)
    return status, {"residual": schur_residual(a, t, z), "orthogonality": loss_of_orthogonality(z), "form": form}


def eigh(a, device):
    w, v, status = pumice.eigh(a, device=device, **QUIETLY)
    whole = from_lower(a)
    return status, {
        "residual": eig_residual(whole, w, v),
        "orthogonality": loss_of_orthogonality(v),
        "order": is_in_order(w[:, :-1], w[:, 1:]),
        "eigvalsh": distance(whole, w, pumice.eigvalsh(a, device=device, on_error="nan")),
    }


def pencil(a, device):
    """B's eigenvalues are at least 1, so that the pencil's do not overflow."""
    gram, shifts = shifted_gram(module_of(a).roll(a, 1, 0), epsilon(a) ** 0.5)
    b, condition = from_lower(like(a, gram / shifts)), 1 + 1 / shifts[:, 0, 0]
    w, v, status = pumice.eigh(a, b, device=device, **QUIETLY)
    (floor, scaled, values), x = _scaled(from_lower(a), w[:, None]), widened(v)
    residual = _in_units(_norm(scaled @ x - widened(b) @ x * values), scaled, floor, a.dtype)
    return status, {
        "residual": residual / (condition * _norm(x) / a.shape[-1] ** 0.5),
        "orthogonality": loss_of_orthogonality(v, widened(b)) / condition,
        "order": is_in_order(w[:, :-1], w[:, 1:]),
    }


def svd(a, device):
    u, s, vh, status = pumice.svd(a, device=device, **QUIETLY)
    return status, {
        "residual": svd_residual(a, u, s, vh),
        "orthogonality": module_of(a).maximum(loss_of_orthogonality(u), loss_of_orthogonality(adjoint(vh))),
        "order": is_in_order(s[:, 1:], s[:, :-1]) + unless(s >= 0),
        "svdvals": distance(a, s, pumice.svdvals(a, device=device, on_error="nan")),
    }


def qr(a, device):
    q, r, status = pumice.qr(a, device=device, **QUIETLY)
    floor, scaled, triangle = _scaled(a, r)
    return status, {
        "residual": _in_units(_norm(scaled - widened(q) @ triangle), scaled, floor, a.dtype),
        "orthogonality": loss_of_orthogonality(q),
        "form": unless(module_of(a).tril(r, -1) == 0),
    }


def or_refusal(a, status, allowed, least_value, residual):
    """A matrix may be refused if its least singular value or eigenvalue is within rounding of zero."""
    xp, refused = module_of(a), sum(status == int(one) for one in allowed) > 0
    floor, scaled, least = _scaled(a, least_value[:, None, None])
    margin = _in_units(least.real[:, 0, 0], scaled, floor, a.dtype)
    return xp.where(refused, -status, status), {
        "residual": xp.where(status == 0, residual, 0.0),
        "refusal": xp.where(refused, margin, 0.0),
    }


def solve(a, device):
    b = adjoint(a[:, :2])
    x, status = pumice.solve(a, b, device=device, **QUIETLY)
    (floor, scaled, sides), (x_floor, scaled_x) = _scaled(a, b), _scaled(x)
    error = _norm(scaled @ scaled_x - times_power_of_two(sides, -exponent_of(x)))
    residual = _in_units(error, scaled, floor, a.dtype) / (_norm(scaled_x) + x_floor / epsilon(a))
    least = pumice.svdvals(a, device=device, on_error="nan")[:, -1]
    return or_refusal(a, status, (pumice.Status.SINGULAR, pumice.Status.OVERFLOW), least, residual)


def lu(a, device):
    xp, (factors, status) = module_of(a), pumice.lu_factor(a, device=device, **QUIETLY)
    if 2.0 ** a.shape[-1] > float(xp.finfo(a.dtype).max):  # bare factors may grow that much
        status = xp.where(status == int(pumice.Status.OVERFLOW), -status, status)
    pivots = xp.where(status[:, None, None] == 0, factors.pivots, 0)
    scaled = times_power_of_two(widened(a), pivots[:, :, 1, None] + pivots[:, None, :, 2])
    permuted = scaled[xp.arange(len(a), device=a.device)[:, None], pivots[..., 0]]
    lower, upper = xp.tril(widened(factors.triangles), -1) + identity(scaled), xp.triu(widened(factors.triangles))
    unit = a.shape[-1] * (epsilon(a) * _norm(upper) + smallest_subnormal(a))
    least = pumice.svdvals(a, device=device, on_error="nan")[:, -1]
    return or_refusal(a, status, [pumice.Status.SINGULAR], least, _norm(permuted - lower @ upper) / unit)


def cholesky(a, device):
    a = from_lower(like(a, times_power_of_two(shifted_gram(a, epsilon(a) / 10)[0] / 2, exponent_of(a))))
    factor, status = pumice.cholesky(a, device=device, **QUIETLY)
    (floor, scaled), exponent = _scaled(a), -exponent_of(a)
    first, second = (times_power_of_two(widened(factor), half) for half in (exponent // 2, (exponent + 1) // 2))
    residual = _in_units(_norm(scaled - first @ adjoint(second)), scaled, floor, a.dtype)
    residual += unless(module_of(a).triu(factor, 1) == 0)
    least = pumice.eigvalsh(a, device=device, on_error="nan")[:, 0]
    return or_refusal(a, status, [pumice.Status.NOT_POSITIVE_DEFINITE], least, residual)


DECOMPOSITIONS = {f.__name__: f for f in (eig, schur, eigh, pencil, svd, qr, solve, lu, cholesky)} | {
    "oblong svd": lambda a, device: svd(oblong(a), device),
    "oblong qr": lambda a, device: qr(oblong(a), device),
}


def batches(device, effort, seed):
    """The CPU's threads make them ahead of their use."""
    total = effort * MATRICES / sum(SHARES.values()) / len(TYPES)
    counts = {n: int(total * share) + 1 for n, share in SHARES.items()}
    counts = dict.fromkeys((2, 5, 9), 8 * effort) if is_slow(device) else counts
    with ThreadPoolExecutor(pumice.get_threads()) as pool:
        ahead = deque()
        for (n, count), dtype in product(counts.items(), TYPES):
            ahead.append(pool.submit(hard_matrices.batch, n, dtype, count, seed))
            if len(ahead) > pumice.get_threads():
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


@pytest.mark.slow
def test_every_decomposition(device, effort, request, tmp_path):
    on_card, seed = device == "cuda" and not is_slow(device), request.config.getoption("seed")
    torch = pytest.importorskip("torch") if on_card else None
    counts, worst, failures = defaultdict(Counter), defaultdict(Counter), []
    start = time.monotonic()
    for a, kinds in batches(device, effort, seed):
        print(f"{time.monotonic() - start:.1f} s: {len(a)} of order {a.shape[-1]} in {a.dtype}")
        placed = torch.from_numpy(a).cuda() if on_card else a
        for name, decompose in DECOMPOSITIONS.items():
            with np.errstate(all="ignore"):
                status, errors = decompose(placed, device)
            status, *units = (x.cpu().numpy() if on_card else x for x in (status, *errors.values()))
            is_wrong = (status > 0) | ~np.all(np.array(units) <= BOUND, axis=0)
            counts[name].update(matrices=len(a), refused=int(np.sum(status < 0)), wrong=int(is_wrong.sum()))
            worst[name] |= {what: x[~is_wrong].max(initial=0) for what, x in zip(errors, units, strict=True)}
            for k in np.flatnonzero(is_wrong)[:2]:
                np.save(file := tmp_path / f"{name.replace(' ', '-')}-{a.dtype}-{a.shape[-1]}-{k}.npy", a[k])
                found = {what: f"{x[k]:.3g}" for what, x in zip(errors, units, strict=True) if not x[k] <= BOUND}
                failures.append(f"{file}: {list(hard_matrices.FAMILIES)[kinds[k]]}, status {status[k]}, {found}")
                print(failures[-1], f"and {is_wrong.sum() - 1} more in this batch")
    for name, count in counts.items():
        print(f"{name}: {dict(count)}; worst", ", ".join(f"{what} {x:.2f}" for what, x in worst[name].items()))
    assert not failures, "\n".join([f"with --seed {seed} --effort {effort}:", *failures[:200]])
