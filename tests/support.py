"""What the build under test has, and where its programs and the public matrices are."""

import gzip
import io
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import pumice
from families import TYPES
from pumice._runtime import bundled_blas

__all__ = ["TYPES"]

ROOT = Path(__file__).parents[1]
BUILD = Path(pumice._native.__file__).parents[2]
MATRICES = Path(os.environ.get("PUMICE_TEST_MATRICES", ROOT.parent / "shared" / "matrices"))

HAS_GPU = pumice._native.gpu_count() > 0
IS_EMULATED = HAS_GPU and pumice.backends()[1].name == "emulated GPU"
needs_card = pytest.mark.skipif(not HAS_GPU or IS_EMULATED, reason="needs a real GPU")


def is_slow(device):
    """The emulated GPU is a thousand times slower than a card, so tests give it less."""
    return IS_EMULATED and device == "cuda"


def capturing(torch, graph):
    """In the default mode, a thread of JAX's that polls its stream would spoil the capture."""
    return torch.cuda.graph(graph, capture_error_mode="thread_local")


def public_files(folder, pattern="*.mtx*"):
    """Parameters for the public test matrices, or one that is skipped."""
    files = sorted((MATRICES / folder).glob(pattern))
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"the public matrices are not in {MATRICES}"))
    return [pytest.param(file, id=file.name) for file in files] or [absent]


def read_dense(path):
    """By SciPy, which takes no comments after the header."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    a = scipy.io.mmread(io.BytesIO(re.sub(rb"\n\s*%.*", b"", text)), spmatrix=False)
    a = a.toarray() if scipy.sparse.issparse(a) else a
    return a.astype(np.result_type(a, np.float64))


def run_program(name, *arguments, stdin=None, **environment):
    """Runs a program of the build, with leaks reported if it has the sanitizers. Its output comes back as text."""
    defaults = {"PUMICE_BLAS": bundled_blas() or "", "ASAN_OPTIONS": "allocator_may_return_null=1:exitcode=99"}
    if name == "pumice":  # it leaves at once on an error
        defaults["ASAN_OPTIONS"] += ":detect_leaks=0"
    command = [BUILD / "bin" / name, *(a if isinstance(a, bytes) else str(a) for a in arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | defaults | environment)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    return done


def shell(*arguments, status=0, **options):
    done = run_program("pumice", *arguments, **options)
    assert done.returncode == status, done.stderr
    return done


def stride_forms(a):
    """The batch `a` of shape (b, m, n), laid out in memory in every way; each equals `a`."""
    padded = np.full((2 * a.shape[0], a.shape[1] + 3, 2 * a.shape[2] + 1), np.nan, a.dtype)
    spread = padded[::2, 1:-2, 1::2]
    spread[...] = a
    return {
        "column-major": np.ascontiguousarray(a.swapaxes(1, 2)).swapaxes(1, 2),
        "batch innermost": np.asfortranarray(a),
        "padded": spread,
        "negative": np.ascontiguousarray(a[::-1, ::-1, ::-1])[::-1, ::-1, ::-1],
        "big-endian": a.astype(a.dtype.newbyteorder(">")),
    }


def preloading(library):
    """The environment with one more library preloaded, after any sanitizer."""
    return os.environ | {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}
