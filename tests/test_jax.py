"""Derivatives and transformations in JAX."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg

import pumice
from checks import check_eig
from derivative_cases import (
    CASES,
    assert_close,
    assert_gradient,
    difference,
    directions_like,
    inputs_of,
    loss_of,
    results_of,
)
from families import make
from systems import definite

jax = pytest.importorskip("jax")
jnp = jax.numpy
jax.config.update("jax_enable_x64", True)
pytestmark = pytest.mark.frameworks
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def gradient_of(loss, count):
    """JAX's gradient in a complex array is the conjugate of ours."""
    return lambda *arrays: [g.conj() for g in jax.grad(loss, range(count))(*arrays)]


def test_arrays_go_in_and_come_out(dtype):
    a = make("gaussian", 6, dtype, 5)
    array = jnp.asarray(a)
    for function in pumice.eig, jax.jit(pumice.eig, static_argnames="return_status"):
        w, v, status = function(array, return_status=True)
        assert w.device == v.device == status.device == array.device
        check_eig(a, np.asarray(w), np.asarray(v))


@each_case
def test_both_modes_under_jit(case):
    arrays = inputs_of(case, np.complex128)
    directions, gradient = directions_like(arrays), gradient_of(loss_of(case, jnp.asarray), len(arrays))
    gradients, changes = jax.jit(lambda x, dx: (gradient(*x), jax.jvp(lambda *x: results_of(case, *x), x, dx)[1]))(
        arrays, directions
    )
    assert_gradient(case, arrays, gradients)
    assert_close(changes, difference(lambda *x: results_of(case, *x), arrays, directions))


@pytest.mark.parametrize("name", ["eig", "eigvals", "eigh type 2", "svdvals", "solve", "cholesky", "slogdet"])
def test_second_derivatives_of_real_input_under_vmap(name):
    case = CASES[name]
    arrays = inputs_of(case, np.float64)
    directions, gradient = directions_like(arrays), jax.vmap(gradient_of(loss_of(case, jnp.asarray), len(arrays)))
    expected = difference(jax.jit(gradient), arrays, directions)
    assert_close(jax.jit(lambda x: jax.jvp(gradient, x, directions)[1])(arrays), expected)
    assert_close(jax.jit(lambda x: jax.vjp(gradient, *x)[1](directions))(arrays), expected)


def test_grad_without_jit_and_of_jit():
    case = CASES["eigvalsh"]
    arrays, loss = inputs_of(case, np.float64), loss_of(case, jnp.asarray)
    for function in loss, jax.jit(loss):
        assert_gradient(case, arrays, gradient_of(function, 2)(*map(jnp.asarray, arrays)))


def test_a_constant_may_stand_beside_a_tracer():
    a, b = inputs_of(CASES["solve"], np.float32, ())
    for constant in a, jnp.asarray(a):
        found = jax.jit(jax.vmap(partial(pumice.solve, constant), 1))(b)
        assert_close([found.T], [np.linalg.solve(a, b)], 1e-4)
    found = jax.jit(lambda t: pumice.funm(constant, lambda w: t * w))(2.0)
    assert_close([found], [2 * a], 1e-4)


def test_nothing_passes_through_the_host():
    text = jax.jit(jax.grad(lambda a: abs(pumice.eig(a)[1]).sum())).lower(jnp.eye(3)).as_text()
    assert text.count("xla_buffer_python") == text.count("custom_call") == 2


@pytest.mark.parametrize("name", ["eig", "eigh", "svd", "inv", "funm"])
def test_a_failed_member_is_nan_and_spoils_no_other(name):
    case = CASES[name]
    (a,) = inputs_of(case, np.float64)
    a[0] = np.nan
    assert np.isnan(jax.jit(lambda x: results_of(case, x))(a)[0][0]).all()
    found = jax.jit(jax.grad(lambda x: abs(results_of(case, x)[0][1]).sum()))(a)
    assert not found[0].any()
    assert_close([found[1]], [jax.jit(jax.grad(lambda x: abs(results_of(case, x)[0]).sum()))(a[1])], 1e-10)


def test_funm_at_repeated_eigenvalues():
    a = np.diag([1.0, 1, 2])
    (direction,) = directions_like([a])
    found = jax.jit(lambda x: jax.jvp(lambda y: pumice.funm(y, jnp.exp), (x,), (direction,)))(a)
    assert_close(found, scipy.linalg.expm_frechet(a, direction), 1e-12)


def test_logdet_under_jit_and_vmap():
    _, a = inputs_of(CASES["eigh type 1"], np.float64, ())
    b, t = a @ a, np.array([0.5, 2])
    derivative = jax.grad(lambda t, a, b: pumice.logdet(pumice.Operator(a, b), t=t).value, (0, 1, 2))
    expected = jax.grad(lambda t, a, b: jnp.linalg.slogdet(a + t * b)[1], (0, 1, 2))
    assert_close(*(jax.jit(jax.vmap(f, (0, None, None)))(t, a, b) for f in (derivative, expected)))


def stays_on_its_device(function, *arguments):
    """XLA's own buffers go to a callback of one kind, and copies on the host to the other."""
    text = jax.jit(function).lower(*arguments).as_text()
    return "buffer_python" in text and "ffi_python" not in text


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("varying", ["t", "t and A", "all"])
def test_the_stochastic_logdet_under_jit_stays_on_its_device(varying, dtype):
    a, b = (jnp.asarray(x + np.eye(260, dtype=dtype)) for x in definite(dtype, 2, 260))
    t, fixed = jnp.asarray([0.5, 2], a.real.dtype), pumice.Operator(a, b)

    def loss(t, x, y):
        op = fixed if varying == "t" else pumice.Operator(x, y if varying == "all" else b)
        return pumice.logdet(op, t=t, samples=16, depth=20, rtol=0.1).value.sum()

    both = jax.value_and_grad(loss, range({"t": 1, "t and A": 2, "all": 3}[varying]))
    assert stays_on_its_device(both, t, a, b)
    found, expected = (jax.tree.leaves(f(t, a, b)) for f in (jax.jit(both), both))
    assert_close(found, expected, 1000 * np.finfo(dtype).eps)
    assert found[0] == pytest.approx(sum(np.linalg.slogdet(a + x * b)[1] for x in t), rel=0.02)


def test_a_callable_operator_under_jit():
    diagonal = np.linspace(1, 2, 50)
    op = pumice.Operator(lambda x: diagonal[:, None] * x, shape=(50, 50), dtype=np.float64)
    found = jax.jit(jax.grad(lambda t: pumice.logdet(op, t=t, method="exact").value))(0.5)
    assert found == pytest.approx((1 / (diagonal + 0.5)).sum())
