"""Calls LAPACK's drivers through ctypes, in the drop-in or in any other library with 32-bit integers."""

import ctypes
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import pumice

DROP_IN = Path(pumice._native.__file__).parents[2] / "libpumice_lapack.so.0"
LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_WORK, _DIVIDING = "work lwork rwork", "work lwork rwork lrwork iwork liwork"
_SELECTING = f"low high il iu abstol found w z ldz {_WORK} iwork ifail"
ARGUMENTS = {
    "geev": f"jobvl jobvr n a lda w wi vl ldvl vr ldvr {_WORK}",
    "syev": f"jobz uplo n a lda w {_WORK}",
    "syevd": f"jobz uplo n a lda w {_DIVIDING}",
    "syevx": f"jobz range uplo n a lda {_SELECTING}",
    "sygv": f"itype jobz uplo n a lda b ldb w {_WORK}",
    "sygvd": f"itype jobz uplo n a lda b ldb w {_DIVIDING}",
    "sygvx": f"itype jobz range uplo n a lda b ldb {_SELECTING}",
    "gesv": "n nrhs a lda ipiv b ldb",
    "gesvd": f"jobu jobvt m n a lda w u ldu vt ldvt {_WORK}",
    "gesdd": f"jobz m n a lda w u ldu vt ldvt {_WORK} iwork",
}
UNTOUCHED = 7  # what every array holds beforehand


def symbol(driver: str, dtype: Any) -> str:
    dtype = np.dtype(dtype)
    return LETTERS[dtype.name] + (driver.replace("sy", "he") if dtype.kind == "c" else driver)


def system_routine(name: str) -> Any:
    """From the LAPACK that pumice has loaded, to which the drop-in forwards in a Python process."""
    find = ctypes.CDLL(pumice._native.__file__).pumice_find_blas_routine
    find.restype = ctypes.c_void_p
    return ctypes.CFUNCTYPE(None)(find(name.encode()))


def invoke(function: Any, driver: str, call: SimpleNamespace) -> SimpleNamespace:
    absent = ["wi"] if call.a.dtype.kind == "c" else ["rwork", "lrwork"]
    kinds = {int: np.int32, float: call.a.real.dtype, str: "S1"}
    values = [getattr(call, name) for name in [*ARGUMENTS[driver].split(), "info"] if name not in absent]
    arrays = [x if isinstance(x, np.ndarray) else np.array(x, kinds[type(x)]) for x in values]
    function(*(ctypes.c_void_p(x.ctypes.data) for x in arrays), *[ctypes.c_size_t(1)] * 3)
    return call


def prepare(function: Any, driver: str, a: Any, b: Any = None, padding: int = 0, **options: Any) -> SimpleNamespace:
    """The arguments, with vectors wanted and the workspace that a query asks for. Matrices get `padding` more rows."""
    (m, n), real = a.shape, a.real.dtype
    k, job = min(m, n), "S" if driver in ("gesvd", "gesdd") else "V"
    call = SimpleNamespace(m=m, n=n, jobz=job, jobu=job, jobvt=job, jobvl="N", jobvr=job, uplo="L", range="A", itype=1)
    vars(call).update(low=0.0, high=0.0, abstol=0.0, il=1, iu=n, nrhs=0 if b is None else b.shape[1])
    shapes = {"a": a.shape, "b": np.shape(b), "u": (m, k), "vt": (k, n), "vl": (n, n), "vr": (n, n), "z": (n, n)}
    for name in shapes.keys() & ARGUMENTS[driver].split():
        rows, columns = shapes[name]
        vars(call)[name] = np.full((rows + padding, columns), UNTOUCHED, a.dtype, order="F")
        vars(call)["ld" + name] = rows + padding
    call.a[:m] = a
    if b is not None:
        call.b[:m] = b
    call.w, call.wi = np.full(k, UNTOUCHED, a.dtype if driver == "geev" else real), np.full(k, UNTOUCHED, real)
    call.ipiv, call.ifail, call.found, call.info = (np.full(length, UNTOUCHED, np.int32) for length in (n, n, (), ()))
    call.work, call.rwork, call.iwork = np.ones(1, a.dtype), np.ones(1, real), np.ones(8 * k + 3, np.int32)
    call.lwork = call.lrwork = call.liwork = -1
    if driver != "gesv":
        vars(call).update({name: x for name, x in options.items() if name.startswith("job")})
        invoke(function, driver, call)
    call.lwork, call.lrwork, call.liwork = int(call.work[0].real), 2 * k * max(m, n) + 5 * k * k + 7 * k, 8 * k + 3
    call.work, call.rwork = np.zeros(call.lwork, a.dtype), np.zeros(call.lrwork, real)
    vars(call).update(options)
    return call
