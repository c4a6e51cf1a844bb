"""Memory stays flat over many calls: 10^5 small ones with --effort 1000, and rounds of every kind."""

import ctypes
import gc
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import pumice
from support import is_slow
from systems import definite
from workload import in_torch, jobs


class Heap(ctypes.Structure):
    """The mallinfo2 of glibc."""

    _fields_ = [("counts", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("more", ctypes.c_size_t * 2)]
    _fields_ += [("used", ctypes.c_size_t), ("rest", ctypes.c_size_t * 2)]


def memory_in_use(torch):
    """The emulated GPU's memory is on the heap."""
    gc.collect()
    describe = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))
    used = {"heap": describe().used + describe().mapped, "objects": sys.getallocatedblocks()}
    if torch:
        torch.cuda.synchronize()
        used |= {"workspace": torch.cuda.memory_allocated(), "reserved": torch.cuda.memory_reserved()}
        used["card"] = -torch.cuda.mem_get_info()[0]
    return used


def growth_over(calls, rounds, device):
    torch = __import__("torch") if device == "cuda" and not is_slow(device) else None
    place = in_torch if torch else np.asarray
    a = place(definite(np.float64, 2, 4))
    routines = [pumice.eig, pumice.schur, pumice.eigh, pumice.svd, pumice.inv, pumice.cholesky, pumice.qr, pumice.pinv]

    def work(calls, rounds):
        for k in range(calls):
            routines[k % len(routines)](a, device=device, on_error="nan" if k % 3 else "raise")
        for k in range(rounds):
            for job in [] if is_slow(device) else jobs(np.float64):
                job(device, in_torch) if torch and k % 2 else job(device)
        return memory_in_use(torch)

    before, after = work(100, 4), work(calls, rounds)
    return {name: after[name] - before[name] for name in before}


@pytest.mark.slow
def test_memory_stays_flat(device, effort):
    """In a new process: other tests may leave the caches of recorded calls about to be emptied and refilled."""
    if device == "cuda" and not is_slow(device):
        pytest.importorskip("torch")
    calls = max(100 * effort, 1000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        growth = process.submit(growth_over, calls, 2 + effort // 100, device).result()
    print(f"growth over {calls} calls: {growth}")
    # Caches of free blocks come and go. A leak in each call would be at least one object or 32 bytes.
    assert growth["objects"] < calls / 2
    assert growth["heap"] < 16 * calls
    assert growth.get("workspace", 0) == 0
    assert growth.get("card", 0) <= 0 or effort == 1  # other tests may share the card
