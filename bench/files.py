"""The shell reading a Matrix Market file from the page cache, beside scipy.io.mmread. A shape is the size in MB.

Our time is that of the whole command `pumice trace FILE`, which also starts, builds an operator and examines it.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from threadpoolctl import threadpool_limits

import pumice

from .harness import Case, Contender, Suite, gaussian

PROGRAM = Path(pumice._native.__file__).parent / "bin" / "pumice"
NUMBER_BYTES, INDEX_BYTES = 20, 7.5
ROW_ENTRIES, BANDWIDTH = 27, 10_000


def banded(entries: int, type_name: str) -> Any:
    """The diagonal, and others drawn from the band round it."""
    n = entries // ROW_ENTRIES
    reach = min(BANDWIDTH, n // 2)
    offsets = np.random.default_rng(n).choice(np.arange(1, reach), ROW_ENTRIES // 2, replace=False)
    offsets = [0, *offsets, *-offsets]
    return scipy.sparse.dia_array((gaussian(type_name, "cpu", len(offsets), n), offsets), (n, n))


def make_case(order: str, shape: str, type_name: str, device: str) -> Case:
    line_bytes = NUMBER_BYTES * (1 + ("complex" in type_name)) + (0 if order == "array" else 2 * INDEX_BYTES)
    entries, wide = int(float(shape) * 1e6 / line_bytes), np.result_type(type_name, np.float64).name
    n = int(entries**0.5)
    a = gaussian(wide, "cpu", n, n) if order == "array" else banded(entries, wide).asformat(order)
    file = tempfile.NamedTemporaryFile(suffix=".mtx")  # noqa: SIM115, as it lasts as long as the case
    scipy.io.mmwrite(file.name, a, symmetry="general")
    os.fsync(file.fileno())
    diagonal, threads = a.diagonal().real.copy(), pumice.get_threads()

    def error(trace: Any) -> float:
        return abs(float(trace) - diagonal.sum()) / (len(diagonal) * np.finfo(float).eps * np.linalg.norm(diagonal))

    def ours() -> bytes:
        command = [PROGRAM, "trace", file.name, "--device", "cpu"]
        settings = {"PUMICE_NUM_THREADS": str(threads), "PUMICE_BLAS": pumice._runtime.bundled_blas() or ""}
        return subprocess.run(command, capture_output=True, check=True, env=settings | os.environ).stdout.split()[0]

    def peer() -> Any:
        with threadpool_limits(threads, "scipy"):
            return scipy.io.mmread(file.name, spmatrix=False)

    return Case(Contender(ours, error), {"mmread": Contender(peer, lambda read: error(read.diagonal().real.sum()))})


SUITES = {
    name: Suite(partial(make_case, order), {"cuda": {}, "cpu": {"1000": 1}})
    for name, order in {"read-array": "array", "read-rows": "csr", "read-columns": "csc"}.items()
}
