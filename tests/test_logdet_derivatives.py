"""The derivatives of the stochastic logdet, in PyTorch."""

import numpy as np
import pytest
import scipy.sparse

import pumice
from derivative_cases import assert_close
from families import adjoint
from systems import gaussian
from test_torch import leaves, plain, pytestmark, tensor, torch

__all__ = ["pytestmark"]


def definite(n, dtype, seed):
    a = gaussian(dtype, n, n, seed=seed)
    return a @ adjoint(a) / n + np.eye(n)


def chain(n):
    return scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def two_orders(value, tensors):
    first = torch.autograd.grad(value.sum(), tensors, create_graph=True)
    return plain([*first, *torch.autograd.grad(sum((abs(g) ** 2).sum() for g in first), tensors)])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_small_problem_has_exact_derivatives(dtype):
    tensors = t, a, b = leaves([np.array([0.5, 2]), definite(6, dtype, 0), definite(6, dtype, 1)])
    estimate = pumice.logdet(pumice.Operator(a, b), t=t, p=2)
    expected = 2 * torch.linalg.slogdet((a + a.mH) / 2 + t[:, None, None] * (b + b.mH) / 2)[1]
    assert estimate.method == "exact"
    assert_close(plain([estimate.value]), plain([expected]), 1e-12)
    assert_close(two_orders(estimate.value, tensors), two_orders(expected, tensors), 1e-10)


def test_a_narrow_t_does_not_narrow_the_value():
    assert pumice.logdet(*leaves([np.eye(2)]), t=leaves([np.float32(1)])[0]).value.dtype == torch.float64


def test_a_fixed_b_of_another_kind():
    a, b = chain(20), scipy.sparse.diags_array(np.arange(1.0, 21))
    (t,) = leaves([np.array(0.7)])
    expected = torch.linalg.slogdet(tensor(a.toarray()) + t * tensor(b.toarray()))[1]
    assert_close(two_orders(pumice.logdet(pumice.Operator(a, b), t=t).value, [t]), two_orders(expected, [t]), 1e-9)


@pytest.mark.filterwarnings("ignore::pumice.ConvergenceWarning")
def test_the_derivative_in_a_shift_is_that_of_the_estimate():
    op, options = pumice.Operator(chain(600)), {"samples": 8, "depth": 12, "seed": 3, "method": "slq"}
    (t,), step = leaves([np.array(0.4)]), 1e-4
    (first,) = torch.autograd.grad(pumice.logdet(op, t=t, **options).value, t, create_graph=True)
    behind, here, ahead = pumice.logdet(op, t=[0.4 - step, 0.4, 0.4 + step], **options).value
    assert first.item() == pytest.approx((ahead - behind) / (2 * step), rel=1e-7)
    assert torch.autograd.grad(first, t)[0].item() == pytest.approx((ahead - 2 * here + behind) / step**2, rel=1e-5)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["strided", "sparse_coo", "sparse_csr"])
def test_a_large_problem_has_estimates(layout):
    n, samples = 300, 400
    dense = chain(n).toarray()
    a = tensor(dense) if layout == "strided" else tensor(dense).to_sparse(layout=getattr(torch, layout))
    (t,) = leaves([np.array(0.5)])
    value = pumice.logdet(a.requires_grad_(), t=t, samples=samples, method="slq").value
    of_a, of_t = plain(g.to_dense() for g in torch.autograd.grad(value, (a, t)))
    inverse = np.linalg.inv(dense + 0.5 * np.eye(n))
    deviation = np.linalg.norm(inverse[n // 2]) / samples**0.5  # of an entry, at most
    assert np.abs(of_a - inverse)[dense != 0].max() < 5 * deviation
    assert of_t == pytest.approx(inverse.trace(), abs=5 * deviation * n**0.5)
    assert (np.count_nonzero(of_a) > 3 * n) == (layout == "strided")


def test_a_varying_operator_serves_nothing_else():
    (a,) = leaves([np.eye(3)])
    with pytest.raises(NotImplementedError, match="only logdet"):
        pumice.Operator(a).matvec(a.detach())
    with pytest.raises(NotImplementedError, match="only logdet"):
        pumice.traceinv(np.eye(3), t=a[0, 0])
