"""Every kind of call from sixteen threads at once, and from a child that is forked in the midst of them."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import pumice
from support import TYPES, is_slow, needs_card
from workload import are_equal, in_cupy, in_torch, jobs, jobs_that_fill_a_card

pytestmark = pytest.mark.slow

THREADS = 16


def assert_threads_agree(lists, run):
    """Each thread has a list of jobs."""
    distinct = {id(job): job for mine in lists for job in mine}
    together = threading.Barrier(len(lists))

    def work(mine):
        together.wait()
        return run(mine)

    with ThreadPoolExecutor(len(lists)) as pool:  # first, so that they also race to load and set up everything
        found = list(pool.map(work, lists))
    serial = dict(zip(distinct, run(distinct.values()), strict=True))
    pairs = [pair for mine, results in zip(lists, found, strict=True) for pair in zip(mine, results, strict=True)]
    assert {str(job) for job, result in pairs if not are_equal(result, serial[id(job)])} == set()


def staggered(jobs_of):
    """Every job of one type for each thread, from a different start."""
    lists = [jobs_of(TYPES[k % 4]) for k in range(THREADS)]
    return [mine[k * len(mine) // THREADS :] + mine[: k * len(mine) // THREADS] for k, mine in enumerate(lists)]


def test_threads_agree_with_a_single_caller(device):
    lists = [jobs(np.float64)[k::THREADS] for k in range(THREADS)] if is_slow(device) else staggered(jobs)
    assert_threads_agree(lists, lambda mine: [job(device) for job in mine])


@pytest.mark.gpu
@needs_card
@pytest.mark.parametrize("jobs_of", [jobs, jobs_that_fill_a_card])
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_threads_with_their_own_streams(framework, jobs_of):
    """PyTorch lends its allocator, and with CuPy the threads share our pool."""
    cuda = pytest.importorskip(framework).cuda

    def run(mine):
        with cuda.stream(cuda.Stream()) if framework == "torch" else cuda.Stream(non_blocking=True):
            return [job("cuda", in_torch if framework == "torch" else in_cupy) for job in mine]

    assert_threads_agree(staggered(jobs_of), run)


@contextmanager
def other_threads_at_work(mine):
    has_ended = threading.Event()

    def work():
        while not has_ended.is_set():
            for job in mine:
                job("cpu")

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work) for _ in range(2)]
        try:
            yield
        finally:
            has_ended.set()
    assert [worker.exception() for worker in workers] == [None, None]


def exit_code_of(function):
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        signal.alarm(60)
        outcome = 1
        try:
            function()
            outcome = 0
        finally:
            os._exit(outcome)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("serialize", ["off", "on"])
def test_after_fork_the_cpu_works_and_a_used_gpu_is_refused(device, serialize):
    mine = jobs(np.float64)
    mine[0](device)
    expected = [job("cpu") for job in mine]

    def child():
        assert all(are_equal(job("cpu"), result) for job, result in zip(mine, expected, strict=True))
        if device == "cuda":
            with pytest.raises(RuntimeError, match="fork"):
                mine[0](device)

    pumice.set_blas_serialize(serialize)
    try:
        with other_threads_at_work([job for job in mine if job.routine is pumice.eig]):
            assert [exit_code_of(child) for _ in range(2)] == [0, 0]
    finally:
        pumice.set_blas_serialize("auto")


FORKS_BESIDE_THE_BLAS = """
import os, threading, time, numpy as np, pumice
pumice.set_threads(2)
a = np.random.default_rng(0).standard_normal((500, 500))
expected, found = pumice.matmul(a, a), []
worker = threading.Thread(target=lambda: found.extend(pumice.matmul(a, a) for _ in range(40)))
worker.start()
while worker.is_alive():
    time.sleep(0.02)
    if (child := os.fork()) == 0:
        os._exit(not np.array_equal(pumice.matmul(a, a), expected))
    assert os.waitpid(child, 0)[1] == 0
assert len(found) == 40 and all(np.array_equal(x, expected) for x in found)
"""


def test_a_fork_does_not_strand_another_threads_call():
    subprocess.run([sys.executable, "-c", FORKS_BESIDE_THE_BLAS], check=True, timeout=120)
