"""From its third time a call takes a shorter way, which must change nothing."""

import numpy as np
import pytest

import pumice
from derivative_cases import CASES, inputs_of, loss_of
from pumice import _native
from pumice._request import Request, journal

TIMES = 4
CALLS = {
    "eig": lambda a, b, **how: pumice.eig(a, left=True, on_error="nan", return_status=True, **how),
    "eigh": lambda a, b, **how: pumice.eigh(a, b, on_error="nan", **how),
    "svd": lambda a, b, **how: pumice.svd(a[..., :2], False, **how),
    "svd's vh": lambda a, b, **how: pumice.svd(a, compute="vh", **how),
    "lu_factor": lambda a, b, **how: pumice.lu_factor(a, **how),
    "inv": lambda a, b, **how: pumice.inv(a, on_error="nan", **how),
    "solve": lambda a, b, **how: pumice.solve(a, b[0, 0], **how),
    "lu_solve": lambda a, b, **how: pumice.lu_solve(pumice.lu_factor(a, **how), b, trans="T", **how),
    "lstsq": lambda a, b, **how: pumice.lstsq(a, b[0, 0], **how),
    "slogdet": lambda a, b, **how: pumice.slogdet(a[0], **how),
    "matmul": lambda a, b, **how: pumice.matmul(a[0, 0], b.mT, alpha=2.5, **how),
    "select": lambda a, b, **how: pumice.select(a, -1, **how),
}


@pytest.fixture
def long_ways(monkeypatch):
    """The routines of the calls that were checked in Python."""
    made, fill = [], Request.fill
    monkeypatch.setattr(Request, "fill", lambda request, *rest: (made.append(request.routine), fill(request, *rest))[1])
    return made


def definite_pairs():
    x = np.random.default_rng(0).standard_normal((TIMES, 2, 2, 3, 3))
    return x @ x.mT + np.eye(3)


def fields(result):
    parts = result if isinstance(result, tuple) else [result]
    return [(type(x), x.dtype, x.shape, x.tolist()) if hasattr(x, "dtype") else x for x in parts]


@pytest.mark.parametrize("framework", ["numpy", pytest.param("torch", marks=pytest.mark.frameworks), "cupy"])
@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_gives_what_a_first_one_does(device, name, framework, long_ways, monkeypatch):
    xp = pytest.importorskip(framework)
    pairs = [[xp.asarray(x) for x in pair] for pair in definite_pairs()]
    found = [CALLS[name](a, b, device=device) for a, b in pairs]
    assert all(long_ways.count(routine) <= 2 for routine in long_ways)
    monkeypatch.setattr(journal, "calls", [])  # while calls are recorded, none is repeated
    for result, (a, b) in zip(found, pairs, strict=True):
        first = CALLS[name](a, b, device=device)
        assert type(result) is type(first)
        assert fields(result) == fields(first)


def test_what_differs_is_not_taken_for_a_repeat():
    a, b = definite_pairs()[0, 0]
    a[0, 1] += 1
    unaligned = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    unaligned[...] = a
    for x, y in (a, a), (a, b), (a, a.T), (a.T, b), (unaligned, b), (a.astype(">f8"), b), (a.astype(int), b), (a, a[0]):
        for alpha in 1, 2, 2.5:
            for _ in range(TIMES):
                np.testing.assert_allclose(pumice.matmul(x, y, alpha=alpha), alpha * x @ y, 1e-14)


def test_a_result_whose_length_depends_on_the_values():
    for count in [3] * TIMES + [1]:
        assert len(pumice.eigvalsh(np.diag([1.0] * count + [9.0] * (3 - count)), subset_by_value=(0, 2))) == count


def test_a_repeated_call_explains_its_failure(device):
    for _ in range(TIMES):
        pumice.cholesky(np.eye(3), device=device)
    with pytest.raises(pumice.LinAlgError) as caught:
        pumice.cholesky(np.diag([1.0, -1, 1]), device=device)
    assert caught.value.minor == 2


def test_a_repeated_call_that_fails_is_made_once(monkeypatch):
    a = definite_pairs()[0]
    for _ in range(TIMES):
        pumice.inv(a)
    a[1, 0] = 0
    with monkeypatch.context() as patch:
        patch.delattr(_native, "inv")
        with pytest.raises(pumice.LinAlgError, match=r"matrix \(1, 0\) .* singular"):
            pumice.inv(a)
    assert pumice.inv([[2.0]]).tolist() == [[0.5]]


def test_read_only_and_narrow_arrays_are_repeated(long_ways):
    a = np.broadcast_to(np.float16(2), (5, 3, 3))
    for _ in range(TIMES):
        assert pumice.convert(a, "float32").tolist() == a.tolist()
        assert pumice.convert(a.view(np.int16), "float32").tolist() == a.view(np.int16).tolist()
    assert len(long_ways) <= 2 + TIMES


@pytest.mark.frameworks
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_repeated_derivatives_are_those_of_a_first_call(case, monkeypatch):
    torch = pytest.importorskip("torch")
    loss = loss_of(case, torch.asarray)

    def derivatives(step):
        tensors = [torch.asarray(a * (1 + step)).requires_grad_() for a in inputs_of(case, np.complex128)]
        plain = torch.autograd.grad(loss(*tensors), tensors)
        first = torch.autograd.grad(loss(*tensors), tensors, create_graph=True)
        second = torch.autograd.grad(sum(abs(g).square().sum() for g in first), tensors)
        return [g.tolist() for g in (*plain, *first, *second)]

    found = [derivatives(step) for step in range(TIMES)]
    monkeypatch.setattr(journal, "calls", [])
    assert found[-1] == derivatives(TIMES - 1)


@pytest.mark.frameworks
@pytest.mark.parametrize("routine", [pumice.eigvals, lambda a: pumice.eig(a, on_error="nan")[1]])
def test_both_passes_of_eig_are_repeated(routine, long_ways):
    torch = pytest.importorskip("torch")
    a = torch.asarray(definite_pairs()[0, 0]).requires_grad_()
    for _ in range(2 * TIMES):
        long_ways.clear()
        routine(a).real.square().sum().backward()
    assert not long_ways
    with torch.no_grad():
        assert not routine(a).requires_grad


@pytest.mark.frameworks
def test_each_argument_keeps_its_own_gradient():
    torch = pytest.importorskip("torch")
    a, b = torch.asarray(definite_pairs()[0, 0])
    x, twin, y = (z.detach().requires_grad_() for z in (a, a, b))
    for left, right in (x, x), (x, twin), (x, a), (a, x), (x, y), (x, b), (a, y):
        wanted = [z for z in (left, right) if z.requires_grad]
        for _ in range(TIMES):
            found, expected = (torch.autograd.grad(f(left, right)[0, 1], wanted) for f in (pumice.matmul, torch.matmul))
            torch.testing.assert_close(found, expected)


@pytest.mark.frameworks
def test_pytorch_still_sees_a_call_that_concerns_it():
    torch = pytest.importorskip("torch")
    a = torch.asarray(definite_pairs()[0, 0, 0] * (1 + 2j))
    for _ in range(TIMES):
        inverse = pumice.inv(a)
    assert torch.equal(pumice.inv(a.conj()), pumice.inv(a.conj().resolve_conj()))
    assert torch.equal(pumice.inv(torch._neg_view(a)), -inverse)
    assert pumice.inv(a.clone().requires_grad_()).requires_grad
    assert torch.equal(torch.vmap(pumice.inv)(a[None])[0], inverse)
    assert pumice.inv(a.to("meta")).is_meta
    with torch.autograd.forward_ad.dual_level():
        dual = pumice.inv(torch.autograd.forward_ad.make_dual(a, a))
        torch.testing.assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, -inverse)
