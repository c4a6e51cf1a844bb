"""Derivatives and transformations in PyTorch."""

import numpy as np
import pytest
import scipy.linalg

import pumice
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
from families import adjoint
from support import HAS_GPU, IS_EMULATED, capturing, needs_card
from systems import gaussian

torch = pytest.importorskip("torch")
PLACE = "cuda" if HAS_GPU and not IS_EMULATED else "cpu"
pytestmark = pytest.mark.frameworks
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
real_and_complex = pytest.mark.parametrize("dtype", [np.float64, np.complex128])


def tensor(a):
    return torch.from_numpy(np.asarray(a)).to(PLACE)


def leaves(arrays):
    return [tensor(a).requires_grad_() for a in arrays]


def plain(tensors):
    return [x.detach().resolve_conj().cpu().numpy() for x in tensors]


def gradients_of(loss, arrays):
    tensors = leaves(arrays)
    return plain(torch.autograd.grad(loss(*tensors), tensors))


@each_case
@real_and_complex
def test_first_and_second_derivatives(case, dtype):
    arrays, loss = inputs_of(case, dtype), loss_of(case, tensor)
    tensors, directions = leaves(arrays), directions_like(arrays)
    gradients = torch.autograd.grad(loss(*tensors), tensors, create_graph=True)
    assert_gradient(case, arrays, plain(gradients))
    curvatures = torch.autograd.grad(gradients, tensors, [*map(tensor, directions)])
    assert_close(plain(curvatures), difference(lambda *x: gradients_of(loss, x), arrays, directions))


@each_case
@real_and_complex
def test_forward_mode(case, dtype):
    arrays = inputs_of(case, dtype)
    directions = directions_like(arrays)
    changes = torch.func.jvp(lambda *x: results_of(case, *x), (*map(tensor, arrays),), (*map(tensor, directions),))[1]
    assert_close(plain(changes), difference(lambda *x: results_of(case, *x), arrays, directions))


def test_dual_tensors():
    forward, case = torch.autograd.forward_ad, CASES["eigvals"]
    arrays = inputs_of(case, np.float64)
    directions = directions_like(arrays)
    with forward.dual_level():
        change = forward.unpack_dual(case.function(forward.make_dual(tensor(arrays[0]), tensor(directions[0])))).tangent
    assert_close(plain([change]), difference(lambda a: [case.function(a)], arrays, directions))


@each_case
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_single_precision(case, dtype):
    arrays = inputs_of(case, dtype)
    wide = [a.astype(np.result_type(dtype, np.float64)) for a in arrays]
    found = gradients_of(loss_of(case, tensor), arrays)
    assert all(g.dtype == dtype for g in found)
    assert_close(found, gradients_of(loss_of(case, tensor), wide), 1e-3)


@each_case
def test_vmap_of_grad(case):
    arrays, loss = inputs_of(case, np.complex128, (3, 2)), loss_of(case, tensor)
    given = [tensor(arrays[0]).movedim(0, 2), *(tensor(a[0]) for a in arrays[1:])]
    found = torch.func.vmap(torch.func.grad(loss), (2, *[None] * len(arrays[1:])))(*given)
    assert_close(plain(found), [gradients_of(loss, [a, *(b[0] for b in arrays[1:])])[0] for a in arrays[0]], 1e-10)


@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("name", ["eig", "inv"])
def test_hessians_in_every_order_of_modes(name, outer, inner):
    (a,), loss = inputs_of(CASES[name], np.float64, ()), loss_of(CASES[name], tensor)
    (direction,) = directions_like([a])
    product = np.tensordot(plain([outer(inner(loss))(tensor(a))])[0], direction)
    assert_close([product], difference(lambda x: gradients_of(loss, [x]), [a], [direction]))


@pytest.mark.parametrize("name", ["eig", "eigvalsh", "svdvals", "solve", "slogdet", "qr", "funm"])
def test_compiling_makes_one_graph(name):
    case = CASES[name]

    def loss(*tensors):
        return sum([(abs(y - 1) ** 2).sum() for y in results_of(case, *tensors)])

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, backend="inductor" if PLACE == "cuda" else "aot_eager")
    for batch in (2,), (3,):
        arrays = inputs_of(case, np.float64, batch)
        assert_close(gradients_of(compiled, arrays), gradients_of(loss, arrays), 1e-10)


@pytest.mark.parametrize("name", ["eig", "eigh type 1", "solve", "slogdet", "svdvals"])
def test_opcheck(name):
    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, _, arguments=(), options=None):
            calls.extend([(operator, arguments)] * (operator.namespace == "pumice"))
            return operator(*arguments, **(options or {}))

    calls = []
    with Recorder():
        results_of(CASES[name], *leaves(inputs_of(CASES[name], np.float64)))
    ((operator, (tensors, *rest)),) = calls
    torch.library.opcheck(operator, ([x.detach().requires_grad_() for x in tensors], *rest))


def test_autograd_of_vmap():
    case = CASES["eigvals"]._replace(function=torch.func.vmap(CASES["eigvals"].function))
    arrays = inputs_of(case, np.float64)
    assert_gradient(CASES["eigvals"], arrays, gradients_of(loss_of(case, tensor), arrays))


def test_a_vectorized_jacobian():
    (a,) = leaves(inputs_of(CASES["eigh"], np.float64, ()))
    found, expected = (torch.autograd.functional.jacobian(pumice.eigvalsh, a, vectorize=v) for v in (True, False))
    assert_close(plain([found]), plain([expected]), 1e-14)


def test_autograd_sees_a_write_to_out():
    (a,), out = leaves([np.eye(2)]), tensor(np.ones((2, 2)))
    loss = (a * out).sum()
    pumice.matmul(a.detach(), a.detach(), out=out)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(ValueError, match="writable"):
        pumice.matmul(1j * out, 1j * out, out=(1j * out).conj())
    found = pumice.matmul(a, a, beta=3, out=out)
    assert found is out
    assert_close(plain([out, *torch.autograd.grad(out.sum(), a)]), [4 * np.eye(2), np.full((2, 2), 2)], 0)


def test_lazily_conjugated_views():
    case = CASES["solve"]
    arrays, loss = inputs_of(case, np.complex128), loss_of(case, tensor)
    found = gradients_of(lambda a, b: loss(a.mH, b.conj()), [adjoint(arrays[0]), arrays[1].conj()])
    assert_gradient(case, arrays, [adjoint(found[0]), found[1].conj()])


PLAIN_CASES = {name: case for name, case in CASES.items() if name not in ("svd tall", "matmul")}  # products spread NaN


@pytest.mark.parametrize("case", PLAIN_CASES.values(), ids=PLAIN_CASES)
def test_a_failed_member_spoils_only_what_asks_for_it(case):
    arrays = inputs_of(case, np.complex128)
    arrays[-1][0] = np.nan

    def loss(*tensors, first=1):
        return sum((abs(y[first:] - 1) ** 2).sum() for y in results_of(case, *tensors, on_error="nan"))

    found = gradients_of(loss, arrays)
    assert not any(g[0].any() for g in found)
    assert_close([g[1:] for g in found], gradients_of(lambda *x: loss(*x, first=0), [a[1:] for a in arrays]), 1e-10)


@pytest.mark.parametrize("name", ["eig", "eigh", "svd", "inv"])
def test_a_failed_member_that_is_asked_for_has_no_gradient(name):
    case = CASES[name]
    (a,) = inputs_of(case, np.float64)
    a[0] = np.nan
    (found,) = gradients_of(lambda x: results_of(case, x, on_error="nan")[0].real.sum(), [a])
    assert np.isnan(found[0]).any()
    assert np.isfinite(found[1]).all()


def repeated(dtype, values, is_normal, seed=0):
    basis = gaussian(dtype, len(values), len(values), seed=seed)
    basis = np.linalg.qr(basis)[0] if is_normal else basis
    return (basis * values) @ np.linalg.inv(basis)


DEGENERATE = {
    "zero": np.zeros((4, 4)),
    "identity": np.eye(4),
    "cluster": repeated(np.float64, [1, 1, 1, 3], True),
    "rank one": np.ones((4, 4)),
    "nilpotent": np.array([[1.0, 1], [-1, -1]]),
    "Jordan": np.eye(30) + np.eye(30, k=1),
    "short Jordan": np.eye(12, k=-1),
}


@pytest.mark.parametrize("a", DEGENERATE.values(), ids=DEGENERATE)
@pytest.mark.parametrize("routine", [pumice.eig, pumice.eigh, pumice.svd])
def test_repeated_values_give_finite_gradients(routine, a, dtype):
    case = CASES["eig"]._replace(function=routine)
    assert np.isfinite(gradients_of(loss_of(case, tensor), [a.astype(dtype)])[0]).all()


@real_and_complex
@pytest.mark.parametrize("name", ["eig", "eigh", "pencil", "svd"])
def test_what_is_smooth_at_a_cluster_is_exact(name, dtype):
    """The simple pair beside it, its symmetric functions, and its invariant subspace."""
    a = repeated(dtype, [3, 1, 1, 1], name != "eig")
    b = np.eye(4, dtype=dtype)

    def smooth(a, b):
        if name == "svd":
            u, w, vh = pumice.svd(a + 0 * b)
            return w[0], (w[1:] ** 2).sum(), u[:, 1:] @ vh[1:], u[:, :1] @ vh[:1]
        if name == "eig":
            w, v = pumice.eig(a + 0 * b, sort="real")
            return w[0], v[:, 0], (w[1:] ** 2).sum(), v[:, 1:] @ pumice.inv(v)[1:]
        w, v = pumice.eigh(a, b) if name == "pencil" else pumice.eigh(a + 0 * b)
        return w[3], v[:, 3], (w[:3] ** 2).sum(), v[:, :3] @ adjoint(v[:, :3])

    case = CASES["eig"]._replace(function=smooth)
    assert_gradient(case, [a, b], gradients_of(loss_of(case, tensor), [a, b]))


@real_and_complex
@pytest.mark.parametrize("gap", [0, 1e-13, 1e-10, 2e-8, 1e-7, 1e-6, 1e-4])
@pytest.mark.parametrize("hermitian", [False, True])
def test_funm_at_repeated_eigenvalues(hermitian, gap, dtype):
    def exponential(x):
        return pumice.funm(x, torch.exp, hermitian=hermitian)

    batch = np.array([repeated(dtype, [1, 1 + gap, 1, -0.5, -0.5], hermitian, seed) for seed in range(30)])
    (direction,) = directions_like([batch[0]])
    direction = direction + adjoint(direction)
    results = plain(torch.func.jvp(exponential, (tensor(batch),), (tensor(direction + 0 * batch),)))
    results += gradients_of(lambda x: (exponential(x) * tensor(batch)).real.sum(), [batch])
    for a, value, change, gradient in zip(batch, *results, strict=True):
        assert_close([value, change], scipy.linalg.expm_frechet(a, direction), 1e-7)
        assert_close([np.vdot(gradient, direction).real], [(change * a).real.sum()], 1e-7)


@pytest.mark.parametrize("hermitian", [False, True])
@pytest.mark.parametrize(
    ("f", "values", "slope"),
    [
        (torch.sqrt, [1e-10, 9e-10, 1], 1 / 4e-5),  # close for the matrix, but far apart for f
        (torch.log, [1e-6, 3e-6, 1], np.log(3) / 2e-6),
        (torch.sign, [-1e-7, 1e-7, 1], 1e7),
        (lambda w: torch.exp(w) - 1, [0, 1e-13, 1], 1),  # f cancels
        (lambda w: torch.exp(w) - np.e, [1, 1 + 1e-15, 1 - 1e-15], np.e),
    ],
)
def test_funm_takes_the_better_divided_difference(f, values, slope, hermitian):
    f = f if hermitian or f is not torch.sign else lambda w: torch.sign(w.real) + 0 * w
    a, direction = tensor(np.diag(np.array(values, float))), tensor(np.ones((3, 3)))
    change = torch.func.jvp(lambda x: pumice.funm(x, f, hermitian=hermitian), (a,), (direction,))[1]
    assert complex(change[0, 1]) == pytest.approx(slope, rel=1e-10)


def test_funm_passes_gradients_to_the_parameters_of_f():
    a = repeated(np.float64, [1, 1, 2], False)
    found = gradients_of(lambda x, t: pumice.funm(x, lambda w: torch.exp(t * w)).real.sum(), [a, np.array(0.3)])
    assert_close(found[1:], [(a @ scipy.linalg.expm(0.3 * a)).sum()])


@pytest.mark.parametrize("routine", [pumice.schur, pumice.eig_condition, pumice.cond_estimate])
def test_a_routine_without_a_rule_says_so(routine):
    case = CASES["eig"]._replace(function=routine)
    with pytest.raises(NotImplementedError, match="no derivative"):
        gradients_of(loss_of(case, tensor), inputs_of(case, np.float64))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda a, _: pumice.traceinv(a),
        lambda a, plain: pumice.cg(plain, a),
        lambda a, plain: pumice.cg(plain, plain, t=a[0, 0]),
        lambda a, plain: pumice.eigsh(plain, 1, t=a[0, 0]),
        lambda a, plain: pumice.Operator(plain).matvec(plain, t=a[0, 0]),
        lambda a, plain: pumice.Operator(lambda x: a @ x, shape=(3, 3), like=plain),
        lambda a, plain: pumice.matmul(plain, plain, alpha=a[0, 0]),
    ],
)
def test_a_derivative_is_never_dropped_in_silence(attempt):
    (a,) = leaves([np.eye(3)])
    with pytest.raises(NotImplementedError):
        attempt(a, a.detach())


@needs_card
def test_workspace_comes_from_its_allocator():
    a = tensor(gaussian(np.float64, 600, 600))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    w = pumice.eigvals(a)
    assert torch.cuda.max_memory_allocated() - before >= a.nbytes
    assert torch.cuda.memory_allocated() - before <= 2 * w.nbytes


@needs_card
@each_case
def test_graph_capture_of_both_passes(case):
    if case is CASES["eig pencil"]:
        pytest.skip("it runs on the host")
    arrays = inputs_of(case, np.complex128)

    def loss(*tensors):
        return sum((abs(y - 1) ** 2).sum() for y in results_of(case, *tensors))

    expected, graph = gradients_of(loss, arrays), torch.cuda.CUDAGraph()
    static = leaves([np.zeros_like(a) for a in arrays])
    with capturing(torch, graph):
        found = torch.autograd.grad(loss(*static), static)
    with torch.no_grad():
        for x, a in zip(static, arrays, strict=True):
            x.copy_(tensor(a))
    graph.replay()
    assert_close(plain(found), expected, 1e-10)
