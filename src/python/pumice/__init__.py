"""Eigenproblems on the CPU and the GPU, for NumPy, PyTorch, JAX, CuPy, Paddle and Dask arrays."""

from . import _frameworks, _native
from ._eig import EigResult, LeftEigResult, SchurResult, eig, eig_condition, eigvals, schur
from ._eigh import EighResult, eigh, eigvalsh
from ._factor import QRResult, SlogdetResult, cholesky, cond_estimate, inv, qr, slogdet, tri_inv
from ._funm import funm
from ._ilu import parict, parilut
from ._krylov import KrylovInfo, cg, eigsh, gmres
from ._matmul import convert, matmul
from ._operator import ConvergenceWarning, Operator
from ._patch import patch, unpatch
from ._request import LinAlgError, Status
from ._runtime import Backend, backends, get_threads, set_blas_serialize, set_threads, tuning, use_blas
from ._select import select
from ._solve import LUFactors, SolveInfo, lu_factor, lu_solve, solve
from ._svd import LstsqResult, SVDResult, lstsq, pinv, svd, svdvals
from ._trace import (
    Estimate,
    density,
    eigencount,
    interpolate,
    logdet,
    schatten,
    trace,
    trace_function,
    traceinv,
    trexp,
    trlinfrac,
)

__version__ = _native.version
__all__ = [
    "Backend",
    "ConvergenceWarning",
    "EigResult",
    "EighResult",
    "Estimate",
    "KrylovInfo",
    "LUFactors",
    "LeftEigResult",
    "LinAlgError",
    "LstsqResult",
    "Operator",
    "QRResult",
    "SVDResult",
    "SchurResult",
    "SlogdetResult",
    "SolveInfo",
    "Status",
    "backends",
    "cg",
    "cholesky",
    "cond_estimate",
    "convert",
    "density",
    "eig",
    "eig_condition",
    "eigencount",
    "eigh",
    "eigsh",
    "eigvals",
    "eigvalsh",
    "funm",
    "get_threads",
    "gmres",
    "interpolate",
    "inv",
    "logdet",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "parict",
    "parilut",
    "patch",
    "pinv",
    "qr",
    "schatten",
    "schur",
    "select",
    "set_blas_serialize",
    "set_threads",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "trace",
    "trace_function",
    "traceinv",
    "trexp",
    "tri_inv",
    "trlinfrac",
    "tuning",
    "unpatch",
    "use_blas",
]

for _name in __all__:
    if _name.islower():
        _frameworks.keep_from_rewriting(globals()[_name])
