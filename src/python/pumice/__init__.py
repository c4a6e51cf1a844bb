"""Eigenproblems on the CPU and the GPU, for NumPy, PyTorch, CuPy and JAX arrays."""

from . import _native
from ._call import LinAlgError, Status
from ._eig import EigResult, LeftEigResult, SchurResult, eig, eig_condition, eigvals, schur
from ._eigh import EighResult, eigh, eigvalsh
from ._factor import QRResult, SlogdetResult, cholesky, cond_estimate, inv, qr, slogdet, tri_inv
from ._matmul import convert, matmul
from ._runtime import Backend, backends, get_threads, set_blas_serialize, set_threads, tuning, use_blas
from ._solve import LUFactors, SolveInfo, lu_factor, lu_solve, solve

__version__ = _native.version
__all__ = [
    "Backend",
    "EigResult",
    "EighResult",
    "LUFactors",
    "LeftEigResult",
    "LinAlgError",
    "QRResult",
    "SchurResult",
    "SlogdetResult",
    "SolveInfo",
    "Status",
    "backends",
    "cholesky",
    "cond_estimate",
    "convert",
    "eig",
    "eig_condition",
    "eigh",
    "eigvals",
    "eigvalsh",
    "get_threads",
    "inv",
    "lu_factor",
    "lu_solve",
    "matmul",
    "qr",
    "schur",
    "set_blas_serialize",
    "set_threads",
    "slogdet",
    "solve",
    "tri_inv",
    "tuning",
    "use_blas",
]
