"""The C code of the derivatives of eig and eigh, on both devices and by both of its routes."""

import numpy as np
import pytest

import pumice
from derivative_cases import assert_close, difference
from families import adjoint
from pumice._algebra import Algebra
from pumice._eig_rules import forward, reverse
from support import is_slow, run_program
from systems import gaussian


def problem(pencil, n, dtype, batch):
    """Matrices with well-separated eigenvalues, their changes, and the routine. Pencil 0 is the general problem."""
    random = np.random.default_rng(n)
    a, b, *changes = (gaussian(dtype, batch, n, n, seed=random) for _ in range(4))
    a += np.diag(4 * np.arange(n, dtype=a.real.dtype))
    if pencil == 0:
        return [a], changes[:1], lambda a: pumice.eig(a, sort="real")
    matrices = [a + adjoint(a), (b + adjoint(b)) / (8 * n) + np.eye(n, dtype=dtype)]
    return matrices, [x + adjoint(x) for x in changes], lambda a, b: pumice.eigh(a, b, type=pencil)


def inner(xs, ys):
    return sum(np.vdot(x, y).real for x, y in zip(xs, ys, strict=False))


@pytest.mark.parametrize("pencil", range(4))
@pytest.mark.parametrize(("n", "team_max_n"), [*((n, 32) for n in (1, 3, 4, 7, 13, 16, 19, 32, 70)), (5, 0)])
def test_forward_is_the_derivative_and_reverse_its_adjoint(device, dtype, pencil, n, team_max_n):
    if is_slow(device) and n > 19:
        n, team_max_n = 18, 16
    matrices, changes, routine = problem(pencil, n, dtype, 9 if n < 8 else 2)
    wide = np.result_type(dtype, np.float64)
    w, v = routine(*(x.astype(wide) for x in matrices))  # in single precision, a near tie could take another anchor
    w, v = (x.astype(np.result_type(dtype, 1j) if np.iscomplexobj(x) else np.finfo(dtype).dtype) for x in (w, v))
    k, options = Algebra(v, device), (pencil > 0, max(pencil - 1, 0))
    cotangents = [gaussian(x.dtype, *x.shape) for x in (w, v)]
    with pumice.tuning(derivative_team_max_n=team_max_n, eig_cpu_lanes_min_batch=0):
        found = forward(k, options, v, w, [*changes, None][:2])
        gradients = reverse(k, options, v, w, cotangents, [dtype.__name__, dtype.__name__ if pencil else None])
    tolerance = max(1e-6, 100 * n * np.finfo(dtype).eps)
    assert_close(found, difference(routine, *([x.astype(wide) for x in xs] for xs in (matrices, changes))), tolerance)
    size = np.sqrt(inner(found, found) * inner(cotangents, cotangents))
    assert abs(inner(found, cotangents) - inner(changes, gradients)) <= 20 * np.finfo(dtype).eps * size


@pytest.mark.parametrize("power", [-500, 500])
def test_the_scale_does_not_matter(device, power):
    (a,), changes, routine = problem(0, 5, np.float64, 2)
    w, v = routine(a)
    k = Algebra(v, device)
    dw, dv = forward(k, (0, 0), v, w * 2.0**power, [changes[0] * 2.0**power, None])
    assert_close([dw / 2.0**power, dv], forward(k, (0, 0), v, w, [*changes, None]), 1e-14)


@pytest.mark.parametrize("team_max_n", [0, 32])
def test_a_failed_member_gives_zero_for_zero_and_else_nan(device, team_max_n):
    (a,), _, _ = problem(0, 4, np.float64, 3)
    a[:2] = np.nan
    w, v = pumice.eig(a, on_error="nan")
    weights = np.array([0, 1, 1j])[:, None] * np.ones_like(w)
    with pumice.tuning(derivative_team_max_n=team_max_n):
        found = reverse(Algebra(v, device), (0, 0), v, w, (weights, np.zeros_like(v)), ["complex128", None])[0]
    assert not found[0].any()
    assert np.isnan(found[1]).all()
    assert_close([found[2]], [1j * np.eye(4)], 1e-14)


def test_c_api(device):
    done = run_program("test_derivative_api", device)
    assert done.returncode == 0, done.stdout + done.stderr
