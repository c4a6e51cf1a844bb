"""Each allocation of every kind of call fails in turn, on the host or the GPU. Only the emulated build can do this."""

import ctypes
import subprocess
from functools import cache

import numpy as np
import pytest

from pumice._runtime import per_thread
from support import BUILD, IS_EMULATED, TYPES, run_program
from workload import are_equal, jobs

# A context keeps itself, its hold on the GPU, a flag, an event and some streams and handles.
MOST_KEPT_BLOCKS = 16
# Larger inputs are there for other shapes of the same kernels, and take the emulated GPU long.
QUICK_ORDER = 40


@cache
def counter(name):
    """The library exports only its API, so the counter is found by its distance from a routine."""
    library = BUILD / "libpumice.so"
    symbols = [
        line.split() for line in subprocess.check_output(["nm", "--defined-only", library], text=True).splitlines()
    ]
    places = {symbol: int(place, 16) for place, _, symbol in symbols}
    routine = ctypes.cast(ctypes.CDLL(library).pumice_eig, ctypes.c_void_p).value
    return ctypes.c_long.from_address(routine + places[name] - places["pumice_eig"])


def results_with_each_failure(job, device):
    """The last is with none. A call may do without some block, and then has a result too."""
    live, countdown = counter("ledger_live_blocks"), counter("ledger_calls_to_failure")
    per_thread.contexts.clear()
    at_first, turn = live.value, 1
    while True:
        before, countdown.value = live.value, turn
        try:
            yield job(device)
        except MemoryError:
            assert countdown.value <= 0
        finally:
            has_failed, countdown.value = countdown.value <= 0, 0
        assert live.value <= at_first + MOST_KEPT_BLOCKS
        if not has_failed:
            break
        turn += live.value == before  # a new context sets itself up on the way, and does not ask again
    per_thread.contexts.clear()
    assert live.value == at_first


@pytest.mark.gpu
@pytest.mark.skipif(not IS_EMULATED, reason="needs the emulated build")
@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_each_allocation_failing(where, effort):
    for job in [job for dtype in (TYPES if effort > 1 else [np.float64]) for job in jobs(dtype)]:
        print(job)
        if where == "cpu" or effort > 1 or all(min(x.shape[-2:]) <= QUICK_ORDER for x in job.inputs if x.ndim > 1):
            results, expected = list(results_with_each_failure(job, where)), job(where)
            assert all(are_equal(result, expected) for result in results)


def test_a_callers_allocator_failing(device):
    done = run_program("test_allocator", device)
    assert done.returncode == 0, done.stdout + done.stderr
