"""Arrays of more than 2^31 entries. They take most of an 80 GB card, so only `make stress` runs this."""

import gc

import pytest

import pumice
from support import needs_card

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, needs_card]

MANY = 2**31 + 2**20
ORDER = 46400  # its square is above 2^31
PERIOD = 1009  # a prime, so that an index which wraps round finds other data


@pytest.fixture(autouse=True)
def _empty_card():
    torch.manual_seed(0)
    gc.collect()
    torch.cuda.empty_cache()


def gaussian(*shape):
    return torch.randn(shape, device="cuda")


def repeated(period, entries=MANY):
    copies = -(-entries // period.numel())
    return period.expand(copies, *period.shape).reshape(-1, *period.shape[1:])


def assert_close(found, expected, tolerance=1e-3):
    assert float((found - expected).abs().max()) <= tolerance * float(expected.abs().max())


def assert_repeats(found, period, tolerance=1e-3):
    for piece in found.unflatten(0, (-1, len(period))).split(2**27 // period.numel()):
        assert_close(piece, period, tolerance)


BATCHED = {
    "eig": lambda a: pumice.eig(a, sort="real"),
    "eigh": pumice.eigh,
    "svd": pumice.svd,
    "solve": lambda a: [pumice.solve(a, a[..., :1, :].mT + 1)],
    "cholesky": lambda a: [pumice.cholesky(a)],
    "qr": pumice.qr,
    "matmul": lambda a: [pumice.matmul(a, a.mT)],
    "select": lambda a: [pumice.select(a.flatten(1), a.shape[1] // 2)],
}


@pytest.mark.parametrize("name", BATCHED)
@pytest.mark.parametrize("n", [2, 8, 48])
def test_a_batch_of_more_than_2_to_the_31_entries(n, name):
    """The eigenvalues are well apart, so that every result is well conditioned."""
    period = gaussian(PERIOD, n, n) / 20 + torch.diag(torch.arange(1.0, n + 1, device="cuda"))
    for found, expected in zip(BATCHED[name](repeated(period)), BATCHED[name](period), strict=True):
        assert_repeats(found, expected)


@pytest.mark.parametrize("name", ["eigh", "solve", "matmul"])
def test_a_batch_of_more_than_2_to_the_31_members(name):
    period = 10 + gaussian(PERIOD, 1, 1)
    assert_repeats(BATCHED[name](repeated(period))[0], BATCHED[name](period)[0])


@pytest.mark.parametrize("shape", [(PERIOD,), (PERIOD, 3), (PERIOD, 70)], ids=str)
def test_convert(shape):
    period = gaussian(*shape)
    x = repeated(period)
    assert_repeats(pumice.convert(x, "float16"), period.half(), 0)
    assert_repeats(pumice.convert(x.t(), "float16").t(), period.half(), 0)


def test_select():
    x = gaussian(MANY)
    for k in (5, MANY // 2, MANY - 5):
        value = pumice.select(x, k)
        below, within = (sum(int(test(part, value).sum()) for part in x.split(2**28)) for test in (torch.lt, torch.le))
        assert below <= k < within


def dominant():
    """Near the identity."""
    a = gaussian(ORDER, ORDER).mul_(0.1 / ORDER**0.5)
    a.diagonal().add_(1)
    return a


def times(a, x):
    return torch.cat([rows @ x for rows in a.split(4096)])


@pytest.mark.parametrize(("precision", "trans"), [("full", "N"), ("fp16", "T"), ("auto", "N")])
def test_solve(precision, trans):
    a, x = dominant() if precision == "auto" else dominant().roll(ORDER // 3, 0), gaussian(ORDER, 2)
    assert_close(pumice.solve(a, times(a.mT if trans == "T" else a, x), precision=precision, trans=trans), x)


def test_cholesky_and_tri_inv():
    a, x = dominant().tril_(), gaussian(ORDER, 2)
    expected = times(a, x) + times(a.mT, x) - a.diagonal()[:, None] * x
    factor = pumice.cholesky(a)
    assert_close(times(factor, times(factor.mT, x)), expected)
    assert_close(times(pumice.tri_inv(factor), times(factor, x)), x)


def test_matmul():
    u, v, x = gaussian(ORDER, 4), gaussian(4, ORDER), gaussian(ORDER, 2)
    a = pumice.matmul(u, v)
    assert_close(times(a, x), u @ (v @ x))
    assert_close(pumice.matmul(a.mT, x), v.mT @ (u.mT @ x))


@pytest.mark.parametrize("storage", [None, "fp16"])
def test_dense_operator(storage):
    a, x = dominant(), gaussian(ORDER, 2)
    op = pumice.Operator(a, storage=storage)
    assert_close(op.matvec(x), times(a, x))
    assert_close(op.matvec(x, adjoint=True), times(a.mT, x))


@pytest.mark.parametrize(("entries_per_row", "width"), [(1, 32), (32, 1)], ids=["many vectors", "many entries"])
def test_sparse_operator(entries_per_row, width):
    block, x = gaussian(PERIOD, entries_per_row), gaussian(PERIOD, width)
    columns = gaussian(PERIOD, PERIOD).argsort()[:, :entries_per_row].sort().values  # else the host would sort them
    values, vectors = repeated(block, MANY // width), repeated(x, MANY // entries_per_row)
    rows = len(values)
    indices = (columns + torch.arange(0, rows, PERIOD, device="cuda")[:, None, None]).flatten()
    starts = torch.arange(rows + 1, device="cuda") * entries_per_row
    a = torch.sparse_csr_tensor(starts, indices, values.flatten(), (rows, rows), check_invariants=False)
    assert_repeats(pumice.Operator(a).matvec(vectors), (block[..., None] * x[columns]).sum(1))


def test_tall_singular_values():
    period = gaussian(PERIOD, 64)
    a = repeated(period)
    assert_close(pumice.svdvals(a), pumice.svdvals(period) * (len(a) / PERIOD) ** 0.5)


def test_tall_qr_is_right_within_its_limit_and_refused_beyond():
    period = gaussian(PERIOD, 8)
    a = repeated(period, 2**28)
    q, r = pumice.qr(a)
    assert_close(r.abs(), pumice.qr(period)[1].abs() * (len(a) / PERIOD) ** 0.5)
    # Errors go by the norm of a column, and the top rows get most of them. A misplaced entry is far above that.
    assert float((q @ r - a).abs().max()) <= 200 * torch.finfo(a.dtype).eps * len(a) ** 0.5
    with pytest.raises(RuntimeError, match="32-bit"):
        pumice.qr(repeated(period))
