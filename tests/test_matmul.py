"""matmul and convert."""

import itertools

import numpy as np
import pytest

import pumice
from support import is_slow, stride_forms
from systems import gaussian

ml_dtypes = pytest.importorskip("ml_dtypes")
NARROW = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8_e4m3": ml_dtypes.float8_e4m3fn,
    "fp8_e5m2": ml_dtypes.float8_e5m2,
}


def assert_close(result, expected):
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, atol=100 * np.finfo(result.dtype).eps)


@pytest.fixture(params=["own kernels", "library"])
def route(request):
    with pumice.tuning(**{"matmul_tiny_max_n": 0} if request.param == "library" else {}):
        yield


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(3, 4, 2), (1, 1, 1), (7, 7, 6), (3, 0, 2), (13, 9, 11), (13, 9, 1), (1, 9, 11), (10, 0, 3), (0, 3, 10)],
)
def test_every_layout_and_conjugation(device, dtype, m, k, n):
    a, b, c = gaussian(dtype, 2, m, k), gaussian(dtype, 2, k, n, seed=1), gaussian(dtype, 2, m, n, seed=2)
    alpha, beta = (2 - 1j, 0.5j) if np.iscomplexobj(a) else (2, -0.5)
    for *by_columns, conj_a, conj_b in itertools.product([False, True], repeat=5):
        x, y, out = (z.mT.copy().mT if turn else z.copy() for z, turn in zip((a, b, c), by_columns, strict=True))
        assert pumice.matmul(x, y, alpha=alpha, beta=beta, out=out, conj_a=conj_a, conj_b=conj_b, device=device) is out
        assert_close(out, alpha * (a.conj() if conj_a else a) @ (b.conj() if conj_b else b) + beta * c)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("n", [3, 12])
def test_strides_vectors_and_broadcasting(device, n):
    a, b = gaussian(np.float64, 3, n, n), gaussian(np.float64, 2, 1, n, 5, seed=1)
    for form in stride_forms(a).values():
        assert_close(pumice.matmul(form, b, device=device), a @ b)
    v = a[0, :, 0]
    for x, y in (a, v), (v, a), (v, v), (a.astype(np.float32), v):
        assert_close(pumice.matmul(x, y, device=device), x @ y)
        assert_close(pumice.matmul(x, y, out=np.full(np.shape(x @ y), np.nan), device=device), x @ y)


@pytest.mark.usefixtures("route")
def test_every_edge_and_stride(device, dtype):
    """Integers make every product exact, and NaN lies round each operand."""
    random = np.random.default_rng(0)

    def operand(rows, columns):
        steps = random.choice([1, 1, 1, 2, -1], 2)
        room = np.full((3, 2 * max(rows, columns) + 2, 2 * max(rows, columns) + 2), np.nan, dtype)
        x = (room.mT if random.integers(2) else room)[:, 1:-1, 1:-1][:, :: steps[0], :: steps[1]][:, :rows, :columns]
        x[...] = np.round(4 * gaussian(dtype, *x.shape, seed=random))
        return x, room

    for _ in range(25 if is_slow(device) else 150):
        m, k, n = random.choice([1, 1, 1, 2, 3, 4, 5, 8, 9, 16, 19, 33, 70], 3)
        (a, _), (b, _), (out, room) = operand(m, k), operand(k, n), operand(m, n)
        conj_a, conj_b, beta = random.random(3) < 0.25
        expected = (a.conj() if conj_a else a) @ (b.conj() if conj_b else b) + beta * out
        pumice.matmul(a, b, beta=int(beta), out=out, conj_a=conj_a, conj_b=conj_b, device=device)
        assert np.array_equal(out, expected)
        assert np.isfinite(room).sum() == out.size


@pytest.mark.parametrize("k", [130, 300, 1536, 1537, 9000])
def test_long_sums_with_a_vector(device, dtype, k):
    a, x = (np.round(4 * gaussian(dtype, 3, rows, k, seed=rows)) for rows in (9, 1))
    for left, right in (a, x.mT), (x, a.mT), (a.mT.copy().mT, x.mT):
        assert np.array_equal(pumice.matmul(left, right, device=device), left @ right)


@pytest.mark.usefixtures("route")
def test_out_may_be_an_input(device):
    a = gaussian(np.float64, 20, 20)
    expected = a @ a + a
    assert_close(pumice.matmul(a, a, beta=1, out=a, device=device), expected)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_summed_in_fp32(device, half):
    a, b = np.ones((2, 16, 4099), half), np.ones((4099, 8), half)
    assert (pumice.matmul(a, b, out_dtype=np.float32, device=device) == 4099).all()
    result = pumice.matmul(a, b, device=device)
    assert result.dtype == half
    assert (result == half(4099)).all()


def test_bad_arguments_are_refused():
    a = np.ones((3, 3))
    for options, error, text in [
        ({"b": np.ones((4, 3))}, ValueError, "cannot be multiplied"),
        ({"beta": 1}, ValueError, "needs an out"),
        ({"alpha": 1j}, ValueError, "must be real"),
        ({"out": np.ones((3, 4))}, ValueError, "shape"),
        ({"out": np.broadcast_to(a, a.shape)}, ValueError, "writable"),
        ({"out": np.ones((3, 3), int)}, ValueError, "floating-point"),
        ({"out_dtype": "float32"}, TypeError, "must be float64"),
    ]:
        with pytest.raises(error, match=text):
            pumice.matmul(**{"a": a, "b": a} | options)
    with pytest.raises(TypeError, match="cannot be converted"):
        pumice.convert(1j * a, "fp16")


def every_code(narrow):
    size = np.dtype(narrow).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(narrow)


def assert_same_numbers(x, y):
    with np.errstate(invalid="ignore"):
        x, y = x.astype(np.float64), y.astype(np.float64)
    assert np.array_equal(x, y, equal_nan=True)
    assert np.array_equal(np.signbit(x[x == 0]), np.signbit(y[y == 0]))


@pytest.mark.parametrize("name", NARROW)
def test_every_code_widens_exactly(device, name):
    codes = every_code(NARROW[name])
    assert_same_numbers(pumice.convert(codes, np.float32, device=device), codes)


@pytest.mark.parametrize("name", NARROW)
def test_every_tie_rounds_to_even(device, name):
    """Each number, each midpoint, the floats on either side of it, and what lies beyond the range."""
    with np.errstate(all="ignore"):
        values = np.unique(every_code(NARROW[name]).astype(np.float64))
        values = values[np.isfinite(values)]
        values = np.append(values, 2 * values[-1] - values[-2])
        ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
        special = np.float32([np.nan, np.inf, -np.inf, -0.0, 3.4e38, -3.4e38, 1e-45])
        x = np.concatenate([np.float32(values), ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), special])
        expected = x.astype(NARROW[name])
    result = pumice.convert(x, name, device=device)
    assert result.dtype == NARROW[name]
    assert_same_numbers(result, expected)
    assert result.tobytes() == pumice.convert(x, name, device="cpu").tobytes()


def test_float64_is_rounded_once(device):
    assert pumice.convert(1 + 2.0**-11 + 2.0**-40, "fp16", device=device) == 1 + 2.0**-10


@pytest.mark.parametrize("name", [float, "double", "fp64", "float64", np.float64, np.dtype("float64")])
def test_a_type_may_be_named_in_any_way(name):
    assert pumice.convert(np.float32([1]), name).dtype == np.float64


def test_convert_takes_any_strides(device, dtype):
    a = gaussian(dtype, 2, 40, 35)
    for form in stride_forms(a).values():
        assert np.array_equal(pumice.convert(form, np.complex64, device=device), a.astype(np.complex64))


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 5, 1003, 70001])
def test_long_transfers_arrive_whole(count):
    x = np.arange(count, dtype=np.float32)
    with pumice.tuning(gpu_pinned_min_bytes=0):
        assert np.array_equal(pumice.convert(x, "float64", device="cuda"), x)
