"""From its third time a call takes a shorter way, which must change nothing."""

import numpy as np
import pytest

import pumice
from pumice import _native

TIMES = 4
CALLS = {
    "eig": lambda a, b, **how: pumice.eig(a, left=True, on_error="nan", return_status=True, **how),
    "eigh": lambda a, b, **how: pumice.eigh(a, b, on_error="nan", **how),
    "svd": lambda a, b, **how: pumice.svd(a[..., :2], False, **how),
    "inv": lambda a, b, **how: pumice.inv(a, on_error="nan", **how),
    "solve": lambda a, b, **how: pumice.solve(a, b[0, 0], **how),
    "lu_solve": lambda a, b, **how: pumice.lu_solve(pumice.lu_factor(a, **how), b, trans="T", **how),
    "lstsq": lambda a, b, **how: pumice.lstsq(a, b[0, 0], **how),
    "slogdet": lambda a, b, **how: pumice.slogdet(a[0], **how),
    "matmul": lambda a, b, **how: pumice.matmul(a[0, 0], b.mT, alpha=2.5, **how),
    "select": lambda a, b, **how: pumice.select(a, -1, **how),
}


@pytest.fixture
def repeats(monkeypatch):
    made, repeat = [], _native.repeat
    monkeypatch.setattr(_native, "repeat", lambda *arguments: (made.append(1), repeat(*arguments))[1])
    return made


def definite_pairs():
    x = np.random.default_rng(0).standard_normal((TIMES, 2, 2, 3, 3))
    return x @ x.mT + np.eye(3)


def fields(result):
    return [(type(x), x.dtype, x.shape, x.tolist()) for x in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("framework", ["numpy", pytest.param("torch", marks=pytest.mark.frameworks), "cupy"])
@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_gives_what_a_first_one_does(device, name, framework, repeats, monkeypatch):
    xp = pytest.importorskip(framework)
    pairs = [[xp.asarray(x) for x in pair] for pair in definite_pairs()]
    found = [CALLS[name](a, b, device=device) for a, b in pairs]
    assert len(repeats) >= TIMES - 2
    monkeypatch.setattr(_native, "signature", lambda *_: None)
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
