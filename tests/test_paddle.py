"""Dynamic and static graphs in Paddle."""

import numpy as np
import pytest

import pumice
from checks import check_eig
from derivative_cases import CASES, assert_close, assert_gradient, difference, directions_like, inputs_of, loss_of
from families import make

paddle = pytest.importorskip("paddle")
pytestmark = pytest.mark.frameworks
STATIC = ["eig", "eigvals", "eigh type 1", "svdvals", "solve", "cholesky", "slogdet", "qr"]


def leaves(arrays):
    return [paddle.to_tensor(a, stop_gradient=False) for a in arrays]


def gradients_of(loss, arrays):
    tensors = leaves(arrays)
    return [g.numpy() for g in paddle.grad(loss(*tensors), tensors)]


@pytest.fixture
def static():
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program()):
        yield
    paddle.disable_static()


def test_tensors_go_in_and_come_out(dtype):
    a = make("gaussian", 6, dtype, 5)
    w, v, status = pumice.eig(paddle.to_tensor(a).transpose([0, 2, 1]), return_status=True)
    assert all(isinstance(x, paddle.Tensor) for x in (w, v, status))
    check_eig(a.swapaxes(1, 2), w.numpy(), v.numpy())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_gradients(case, dtype):
    arrays = inputs_of(case, dtype)
    assert_gradient(case, arrays, gradients_of(loss_of(case, paddle.to_tensor), arrays))


@pytest.mark.parametrize("name", ["eigvalsh", "solve", "inv"])
def test_second_derivatives(name):
    arrays, loss = inputs_of(CASES[name], np.float64), loss_of(CASES[name], paddle.to_tensor)
    tensors, directions = leaves(arrays), directions_like(arrays)
    gradients = paddle.grad(loss(*tensors), tensors, create_graph=True)
    found = paddle.grad(gradients, tensors, [*map(paddle.to_tensor, directions)])
    assert_close([x.numpy() for x in found], difference(lambda *x: gradients_of(loss, x), arrays, directions))


@pytest.mark.parametrize("name", STATIC)
def test_static_graph(static, name):
    arrays = inputs_of(CASES[name], np.float64)
    values = [paddle.static.data(f"x{k}", a.shape, "float64") for k, a in enumerate(arrays)]
    for value in values:
        value.stop_gradient = False
    gradients = paddle.static.gradients(loss_of(CASES[name], paddle.to_tensor)(*values), values)
    found = paddle.static.Executor().run(feed={f"x{k}": a for k, a in enumerate(arrays)}, fetch_list=gradients)
    assert_gradient(CASES[name], arrays, found)


def test_static_graph_with_any_batch(static):
    results = pumice.eig(paddle.static.data("a", [None, 5, 5], "float32"))
    for batch in 2, 3:
        a = make("gaussian", 5, np.float32, batch)
        check_eig(a, *paddle.static.Executor().run(feed={"a": a}, fetch_list=list(results)))


@pytest.mark.parametrize("full_graph", [False, True])
def test_to_static(full_graph):
    def loss(a):
        return paddle.abs(pumice.eig(a)[1] - 1).sum()

    arrays = inputs_of(CASES["eig"], np.float64)
    assert_close(gradients_of(paddle.jit.to_static(loss, full_graph=full_graph), arrays), gradients_of(loss, arrays))


@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize(
    ("shape", "type_name", "error", "words"),
    [
        ([2, 3], "float32", ValueError, "square"),
        ([3], "float32", ValueError, "two dimensions"),
        ([2, 2], "int64", TypeError, "convert"),
    ],
)
def test_bad_input(request, is_static, shape, type_name, error, words):
    if is_static:
        request.getfixturevalue("static")
    with pytest.raises(error, match=words):
        pumice.eig(paddle.static.data("a", shape, type_name) if is_static else paddle.ones(shape, type_name))


def test_one_tensor_as_both_inputs():
    assert_close(gradients_of(lambda a: pumice.matmul(a, a).sum(), [np.eye(2)]), [np.full((2, 2), 2)])


def test_logdet():
    _, a = inputs_of(CASES["eigh type 1"], np.float64, ())
    found = gradients_of(lambda a, t: pumice.logdet(a, t=t).value, [a, np.array(0.5)])
    inverse = np.linalg.inv(a + 0.5 * np.eye(3))
    assert_close(found, [inverse, inverse.trace()])


def test_convert_takes_paddles_types():
    assert pumice.convert(paddle.ones([2, 2]), paddle.float64).dtype == paddle.float64
