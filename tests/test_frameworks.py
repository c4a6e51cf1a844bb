"""Arrays of each framework go in and come out, on their own device and stream."""

import subprocess
import sys

import numpy as np
import pytest

import pumice
from checks import check_eig
from families import make
from support import capturing, needs_card

pytestmark = pytest.mark.frameworks
PLACES = ["cpu", pytest.param("cuda", marks=needs_card)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("place", PLACES)
def test_torch(torch, place, dtype):
    a = make("gaussian", 6, dtype, 5)
    tensor = torch.from_numpy(a).to(place)
    for view, expected in ((tensor, a), (tensor.mH, a.conj().swapaxes(1, 2))):
        w, v = pumice.eig(view)
        assert w.device == v.device == tensor.device
        check_eig(expected, w.cpu().numpy(), v.cpu().numpy())


def test_torch_sparse_tensors_are_refused(torch):
    with pytest.raises(TypeError, match="to_dense"):
        pumice.solve(torch.eye(3).to_sparse(), torch.ones(3))


def test_a_numbered_cpu_is_the_cpu(torch):
    assert pumice.eigvalsh(torch.eye(2), device=torch.device("cpu", 0)).tolist() == [1, 1]


def test_torch_integers_are_refused(torch):
    with pytest.raises(TypeError, match="convert"):
        pumice.eig(torch.ones(2, 2, dtype=torch.int64))


@needs_card
def test_work_is_queued_on_the_current_stream(torch):
    a = make("gaussian", 8, np.float64, 50)
    tensor, late = torch.from_numpy(a).cuda(), torch.zeros(a.shape, dtype=torch.float64, device="cuda")
    pumice.eig(tensor)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        w, v = pumice.eig(late.copy_(tensor), on_error="nan")
        assert not torch.cuda.current_stream().query()
        check_eig(a, w.cpu().numpy(), v.cpu().numpy())


@needs_card
@pytest.mark.parametrize(("n", "batch"), [(8, 50), (100, 3), (300, 2), (900, 1)])
def test_graph_capture(torch, n, batch):
    a = make("gaussian", n, np.float64, batch)
    static, graph = torch.zeros(a.shape, dtype=torch.float64, device="cuda"), torch.cuda.CUDAGraph()
    with capturing(torch, graph):
        w, v = pumice.eig(static)
    static.copy_(torch.from_numpy(a))
    graph.replay()
    check_eig(a, w.cpu().numpy(), v.cpu().numpy())


@needs_card
@pytest.mark.parametrize("run_on", [None, "cpu"])
def test_cupy(dtype, run_on):
    cupy = pytest.importorskip("cupy")
    a = make("gaussian", 6, dtype, 5)
    with cupy.cuda.Stream(non_blocking=True):
        w, v = pumice.eig(cupy.asarray(a)[::-1, ::-1], device=run_on)
        check_eig(a[::-1, ::-1], w.get(), v.get())
        square = pumice.funm(cupy.asarray(a), cupy.square, device=run_on)
        np.testing.assert_allclose(square.get(), a @ a, rtol=0, atol=2000 * np.finfo(dtype).eps)


@needs_card
def test_cupy_work_is_queued_on_the_current_stream():
    cupy = pytest.importorskip("cupy")
    a = make("gaussian", 8, np.float64, 50)
    given, late = cupy.asarray(a), cupy.zeros(a.shape)
    sleep = cupy.RawKernel(
        'extern "C" __global__ void sleep() { for (int k = 0; k < 300; k++) __nanosleep(1000000); }', "sleep"
    )
    for _ in range(3):  # the last is a repeat
        late[...] = 0
        pumice.eig(given)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            sleep((1,), (1,), ())
            late[...] = given
            w, v = pumice.eig(late, on_error="nan")
            assert not stream.done
            check_eig(a, w.get(), v.get())


@needs_card
@pytest.mark.parametrize(("n", "batch"), [(8, 50), (100, 3), (300, 2)])
def test_cupy_graph_capture(n, batch):
    cupy = pytest.importorskip("cupy")
    a = make("gaussian", n, np.float64, batch)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        static = cupy.zeros(a.shape)
        for _ in range(3):  # a repeat would wait, which a capture forbids
            pumice.eig(static)
        stream.begin_capture()
        w, v, status = pumice.eig(static, return_status=True)
        again = pumice.eig(static)
        square = pumice.matmul(static, static)
        graph = stream.end_capture()
        static.set(a)
        graph.launch()
        check_eig(a, w.get(), v.get())
        assert not status.any()
        assert (again.eigenvectors == v).all()
        np.testing.assert_allclose(square.get(), a @ a, rtol=0, atol=1e-11)


def test_no_framework_is_imported_before_it_is_used():
    program = "import pumice, sys; pumice.patch(); pumice.funm([[1]], abs); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "jax", "paddle", "cupy", "dask"} & set(modules)
