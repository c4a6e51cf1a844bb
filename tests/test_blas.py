"""The choice of the CPU's BLAS. A process loads one, so each test starts its own."""

import json
import os
import subprocess
import sys
from glob import glob
from pathlib import Path

import numpy as np
import pytest

from support import run_program, shell

# PUMICE_TEST_LIBRARIES names a folder of more libraries, unpacked from their packages.
ROOTS = ["/usr/lib/*", str(Path(np.__file__).parents[1]), f"{sys.prefix}/lib"]
ROOTS += glob(os.environ.get("PUMICE_TEST_LIBRARIES", "/absent") + "/**", recursive=True)
# The files, the width of their integers, and whether they take a number of threads and need serialising.
LIBRARIES = {
    "OpenBLAS": (["openblas-pthread/libopenblas.so.0"], 32, True, False),
    "OpenBLAS without threads": (["openblas-serial/libopenblas.so.0"], 32, True, True),
    "NumPy's": (["numpy.libs/libscipy_openblas64_*.so"], 64, True, False),
    "SciPy's": (["scipy.libs/libscipy_openblas-*.so"], 32, True, False),
    "MKL": (["libmkl_rt.so.*"], 32, True, False),
    "BLIS": (["blis-openmp/libblis.so.4", "lapack/liblapack.so.3"], 32, True, False),
    "reference": (["blas/libblas.so.3", "lapack/liblapack.so.3"], 32, False, False),
}
EXERCISE = """
import json, numpy as np, pumice
from concurrent.futures import ThreadPoolExecutor

def check(dtype):
    a = np.random.default_rng(0).standard_normal((3, 70, 70)).astype(dtype)
    h, eye = a @ a.mT + 70 * np.eye(70, dtype=dtype), np.eye(70)
    (q, r), low, (w, v) = pumice.qr(a), pumice.cholesky(h), pumice.eig(a[0])
    for result, expected in [
        (pumice.matmul(a, pumice.inv(a)), eye),
        (h @ pumice.solve(h, a, assume_a="pos", precision="fp32"), a),
        (a[0] @ pumice.solve(a[0], a[1, 0], precision="fp32"), a[1, 0]),
        (q @ r, a),
        (pumice.tri_inv(low) @ h, low.mT.conj()),
        (a[0] @ v, v * w),
        (pumice.slogdet(a).sign, np.linalg.slogdet(a).sign),
    ]:
        assert abs(result - expected).max() < 1e4 * np.finfo(dtype).eps

list(ThreadPoolExecutor(4).map(check, "fdFD"))
print(json.dumps(pumice.backends()[0]._asdict()))
"""


def find(name):
    paths = [next((p for root in ROOTS for p in glob(f"{root}/{file}")), None) for file in LIBRARIES[name][0]]
    if not all(paths):
        pytest.skip(f"{name} is not installed")
    return ":".join(paths)


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", LIBRARIES)
def test_each_library(name):
    found = json.loads(python(EXERCISE, PUMICE_BLAS=find(name)))
    assert find(name) in found["library"]
    assert (found["integer_bits"], found["controls_threads"], found["is_serialized"]) == LIBRARIES[name][1:]


@pytest.mark.slow
def test_mkl_with_64_bit_integers():
    assert json.loads(python(EXERCISE, PUMICE_BLAS=find("MKL"), MKL_INTERFACE_LAYER="ILP64"))["integer_bits"] == 64


@pytest.mark.slow
def test_the_api_chooses_and_serialises():
    code = f"""
import pumice, pytest
pumice.use_blas({find("NumPy's")!r})
assert pumice.backends()[0][-3:] == (64, True, True)
pumice.set_blas_serialize("off")
assert not pumice.backends()[0].is_serialized
pytest.raises(RuntimeError, pumice.use_blas, "another")
"""
    python(code, PUMICE_BLAS="", PUMICE_BLAS_SERIALIZE="on")


def test_a_blas_without_lapack_only_multiplies(tmp_path):
    np.save(a := tmp_path / "a.npy", np.eye(100))  # a smaller product needs no BLAS
    alone = find("reference").split(":")[0]
    shell("matmul", a, a, "--device", "cpu", PUMICE_BLAS=alone)
    np.save(a, np.eye(600))  # a smaller one is factored without LAPACK
    assert "lacks dgetrf_" in shell("inv", a, "--device", "cpu", status=2, PUMICE_BLAS=alone).stderr
    assert "is not a BLAS" in shell("inv", a, "--device", "cpu", status=2, PUMICE_BLAS="libm.so.6").stderr


def test_the_programs_own_routines(device):
    done = run_program("test_solve_api", device, TEST_OWN_ROUTINES="1")
    assert done.returncode == 0, done.stderr
