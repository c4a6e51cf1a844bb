"""numpy.linalg and torch.linalg, routed to pumice."""

import numpy as np
import pytest

import pumice
from families import adjoint
from systems import gaussian

SQUARE, TALL, SIDES = (gaussian(np.float64, *shape) for shape in [(2, 4, 4), (5, 3), (5, 2)])
DEFINITE = SQUARE @ adjoint(SQUARE) + np.triu(np.ones((4, 4))) / 9
CALLS = [
    ("eig", [SQUARE], {}),
    ("eig", [np.diag([1.0, 2])], {}),
    ("eigvals", [DEFINITE.astype(np.float32)], {}),
    ("eigh", [DEFINITE], {"UPLO": "U"}),
    ("eigvalsh", [DEFINITE], {}),
    ("svd", [TALL], {"full_matrices": False}),
    ("svdvals", [TALL], {}),
    ("solve", [SQUARE, SQUARE[0, 0]], {}),
    ("inv", [SQUARE], {}),
    ("cholesky", [DEFINITE], {}),
    ("slogdet", [SQUARE[0]], {}),
    ("qr", [TALL], {}),
    ("pinv", [TALL], {}),
    ("lstsq", [TALL, SIDES], {}),
    ("lstsq", [TALL.T, SIDES[:3, 0]], {}),
]


@pytest.fixture(params=["numpy", pytest.param("torch", marks=pytest.mark.frameworks)])
def package(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def native_calls(monkeypatch):
    calls, fill = [], pumice._request.Request.fill
    monkeypatch.setattr(pumice._request.Request, "fill", lambda *arguments: calls.append(1) or fill(*arguments))
    monkeypatch.setattr(pumice._request.journal, "calls", [])  # or a repeated call would pass it by
    return calls


@pytest.mark.parametrize(("name", "arrays", "options"), CALLS, ids=[call[0] for call in CALLS])
def test_results_are_alike(package, native_calls, name, arrays, options):
    place = "cuda" if package is not np and package.cuda.is_available() else "cpu"
    arrays = [package.asarray(a.copy(), device=place) for a in arrays]
    expected = getattr(package.linalg, name)(*arrays, **options)
    with pumice.patch():
        found = getattr(package.linalg, name)(*arrays, **options)
    assert native_calls
    assert type(found) is type(expected)
    for x, y in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
        assert (type(x), x.dtype, x.shape) == (type(y), y.dtype, y.shape)
        np.testing.assert_allclose(*(np.sort(np.abs(z.tolist()), None) for z in (x, y)), rtol=1e-5, atol=1e-12)


def test_errors_and_other_options_are_the_package_s(package):
    with pumice.patch():
        with pytest.raises(package.linalg.LinAlgError):
            package.linalg.inv(package.zeros((2, 2)))
        assert package.linalg.qr(package.asarray(TALL), mode="complete")[0].shape == (5, 5)


def test_a_subclass_keeps_its_type():
    with pumice.patch(), pytest.warns(PendingDeprecationWarning):
        assert isinstance(np.linalg.inv(np.matrix(SQUARE[0])), np.matrix)


def test_it_is_reversible(package):
    original = package.linalg.eig
    pumice.patch(package.__name__)
    with pumice.patch(package.__name__):
        assert package.linalg.eig.__wrapped__ is original
    assert package.linalg.eig is not original
    pumice.unpatch()
    assert package.linalg.eig is original
    with pytest.raises(ValueError, match="scipy"):
        pumice.patch("scipy")


@pytest.mark.frameworks
@pytest.mark.parametrize("name", ["eigvalsh", "cholesky"])
def test_hermitian_gradients_are_pytorch_s(name):
    torch = pytest.importorskip("torch")
    a = torch.tensor(DEFINITE, requires_grad=True)
    expected = torch.autograd.grad(getattr(torch.linalg, name)(a).exp().log1p().sum(), a)
    with pumice.patch():
        torch.testing.assert_close(torch.autograd.grad(getattr(torch.linalg, name)(a).exp().log1p().sum(), a), expected)
