"""Eigenproblems on the CPU and the GPU, for NumPy, PyTorch, CuPy and JAX arrays."""

from . import _native
from ._call import LinAlgError, Status
from ._eig import EigResult, LeftEigResult, SchurResult, eig, eigvals, schur
from ._factor import cholesky, tri_inv
from ._runtime import Backend, backends, get_threads, set_threads, tuning

__version__ = _native.version
__all__ = [
    "Backend",
    "EigResult",
    "LeftEigResult",
    "LinAlgError",
    "SchurResult",
    "Status",
    "backends",
    "cholesky",
    "eig",
    "eigvals",
    "get_threads",
    "schur",
    "set_threads",
    "tri_inv",
    "tuning",
]
