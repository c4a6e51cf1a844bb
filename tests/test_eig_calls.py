"""How eig is called: shapes, strides, types, failures, threads and signals."""

import signal
import threading

import numpy as np
import pytest

import pumice
from checks import check_eig, check_schur
from families import make
from support import HAS_GPU, stride_forms


def test_every_stride_form_gives_the_same_bits(device, dtype):
    a = make("gaussian", 5, dtype, 7)
    expected = pumice.eig(a, device=device)
    for name, form in stride_forms(a).items():
        for found, wanted in zip(pumice.eig(form, device=device), expected, strict=True):
            assert np.array_equal(found, wanted), name
        assert np.array_equal(form, a)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 3), (2, 0, 3), (3, 1, 2)])
@pytest.mark.parametrize("n", [0, 1, 4])
def test_batch_dimensions(device, shape, n):
    a = np.random.default_rng(0).standard_normal((*shape, n, n))
    w, v, status = pumice.eig(a, device=device, return_status=True)
    check_eig(a, w, v)
    assert status.shape == shape
    assert not status.any()
    check_schur(a, *pumice.schur(a, device=device))


def test_broadcast_and_transposed_batches(device):
    a = make("gaussian", 4, np.float64, 6).reshape(2, 3, 4, 4)
    for view in (a.swapaxes(0, 1), np.broadcast_to(a[:, None], (2, 5, 3, 4, 4)), np.broadcast_to(a[0, 0, 0], (4, 4))):
        check_eig(view, *pumice.eig(view, device=device))


def test_chunks_do_not_change_the_result(device):
    a = make("gaussian", 4, np.float64, 100)
    expected = pumice.eig(a, device=device)
    with pumice.tuning(chunk_bytes=30000, cpu_chunk_work=1):
        found = pumice.eig(a, device=device)
    assert np.array_equal(found.eigenvectors, expected.eigenvectors)


def test_integers_and_lists_are_promoted():
    for a in ([[2, 1], [0, 3]], np.array([[2, 1], [0, 3]], np.int8)):
        w = pumice.eigvals(a)
        assert w.dtype == np.complex128
        assert sorted(w.real) == [2, 3]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n", [1, 3, 9])
def test_a_member_that_is_not_finite_fails_alone(device, dtype, bad, n):
    a = make("gaussian", n, dtype, 12).reshape(3, 4, n, n)
    a[1, 2, -1, 0] = a[2, 0] = bad
    with pytest.raises(pumice.LinAlgError, match=r"\(1, 2\).*NaN or infinity") as raised:
        pumice.eig(a, device=device)
    assert (raised.value.index, raised.value.status) == ((1, 2), pumice.Status.NOT_FINITE)
    w, left, right, status = pumice.eig(a, left=True, device=device, on_error="nan", return_status=True)
    failed = status == pumice.Status.NOT_FINITE
    assert np.argwhere(status).tolist() == [[1, 2], [2, 0]]
    t, z = pumice.schur(a, device=device, on_error="nan")
    assert all(np.isnan(x[failed]).all() for x in (w, left, right, t, z))
    check_eig(a[~failed], w[~failed], right[~failed])


def test_no_convergence_fails_that_member_alone(device):
    a = np.concatenate([make("triangular", 6, np.float64, 8), make("gaussian", 6, np.float64)])
    with pumice.tuning(eig_sweeps_per_row=0):
        w, v, status = pumice.eig(a, device=device, on_error="nan", return_status=True)
    assert status.tolist() == [0] * 8 + [pumice.Status.NO_CONVERGENCE]
    assert np.isnan(w[8]).all()
    check_eig(a[:8], w[:8], v[:8])


def test_an_eigenvalue_beyond_the_type_is_a_failure(device, dtype):
    with pytest.raises(pumice.LinAlgError, match="overflows"):
        pumice.eigvals(np.full((3, 3), np.finfo(dtype).max, dtype), device=device)


@pytest.mark.parametrize(
    ("a", "options", "error", "message"),
    [
        (np.ones(3), {}, ValueError, "at least two dimensions"),
        (np.ones((2, 3)), {}, ValueError, "square.*2 x 3"),
        (np.ones((2, 2), np.float16), {}, TypeError, "float16"),
        ([["a", "b"], ["c", "d"]], {}, TypeError, "must be float32"),
        (np.eye(2), {"balance": "yes"}, ValueError, "balance must be"),
        (np.eye(2), {"on_error": "ignore"}, ValueError, "on_error must be"),
        (np.eye(2), {"device": "tpu"}, ValueError, "device must be"),
        (np.eye(2), {"device": "cuda:99"}, RuntimeError, "cuda:99 is not supported"),
    ],
)
def test_bad_arguments_name_their_cause(a, options, error, message):
    with pytest.raises(error, match=message):
        pumice.eig(a, **options)


@pytest.mark.skipif(HAS_GPU, reason="this build has a GPU")
def test_a_missing_gpu_is_an_error():
    with pytest.raises(RuntimeError, match=r"cuda:0 is not supported: .+"):
        pumice.eig(np.eye(2), device="cuda")


def test_thread_count():
    default = pumice.get_threads()
    pumice.set_threads(3)
    assert pumice.get_threads() == pumice.backends()[0].processors == 3
    pumice.set_threads(0)
    assert pumice.get_threads() == default


def test_ctrl_c_stops_a_long_batch():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    endless = np.broadcast_to(make("gaussian", 60, np.float32), (10**6, 60, 60))
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        pumice.eigvals(endless)
    assert pumice.eigvals([[2.0]]) == 2
