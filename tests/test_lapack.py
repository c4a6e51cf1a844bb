"""What LAPACK's own test programs leave unchecked in libpumice_lapack. The reference is the system's LAPACK."""

import ctypes
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import scipy.linalg

from bench.lapack_calls import ARGUMENTS, DROP_IN, UNTOUCHED, invoke, prepare, symbol, system_routine
from support import HAS_GPU, is_slow, run_program
from systems import definite, gaussian, wilkinson

OUTPUTS = {"a", "b", "w", "wi", "vl", "vr", "z", "u", "vt", "ipiv", "found", "ifail", "info"}


@pytest.fixture(scope="session")
def library_with(tmp_path_factory):
    """A library reads its settings at its first call, so each choice of them gets a copy."""

    @cache
    def load(**settings):
        library = ctypes.CDLL(shutil.copy(DROP_IN, tmp_path_factory.mktemp("lapack")))
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {"VERBOSE": "1", "DEVICE": "", "MIN_N": "", **settings}.items():
                patch.setenv(f"PUMICE_LAPACK_{name}", value)
            prepare(library.dsyev_, "syev", np.eye(1))
        return library

    return load


@pytest.fixture
def library(library_with, device):
    return library_with(DEVICE=device, MIN_N="0")


@pytest.fixture
def solve(capfd):
    """Makes one call, by the system's LAPACK if the library is None. `routes` tells where the drop-in sent it."""

    def run(library, driver, a, b=None, **options):
        name = symbol(driver, a.dtype)
        function = getattr(library, name + "_") if library else system_routine(name)
        call = prepare(function, driver, a, b, padding=2, **options)
        capfd.readouterr()
        invoke(function, driver, call)
        ctypes.CDLL(None).fflush(None)
        call.printed, log = capfd.readouterr()
        call.routes = re.findall(r" on (.*)", log)
        return call

    return run


def operands(driver, dtype, n):
    b = gaussian(dtype, n, 2, seed=1) if driver == "gesv" else definite(dtype, 1, n)[0] if "gv" in driver else None
    return gaussian(dtype, n, n), b


def assert_same_outputs(call, expected):
    for name in vars(expected).keys() & OUTPUTS:
        np.testing.assert_array_equal(getattr(call, name), getattr(expected, name), name)


def assert_near(x, expected, units=20):
    assert abs(x - expected).max() <= units * len(x) * np.finfo(x.dtype).eps * abs(expected).max()


@pytest.mark.parametrize("driver", ARGUMENTS)
def test_only_documented_outputs_are_written(solve, library, device, dtype, driver):
    a, b = operands(driver, dtype, 5)
    call, expected = (solve(by, driver, a, b, range="I", il=2, iu=3) for by in (library, None))
    assert (call.routes, call.info) == ([device], 0)
    for name in vars(expected).keys() & OUTPUTS - {"ifail", "w"}:
        assert (getattr(call, name)[getattr(expected, name) == UNTOUCHED] == UNTOUCHED).all(), name
    query = prepare(system_routine(symbol(driver, dtype)), driver, a, b)
    assert driver == "gesv" or call.work[0] == query.lwork == call.lwork


@pytest.mark.parametrize("driver", ARGUMENTS)
def test_bad_arguments_go_to_xerbla(solve, library, dtype, driver):
    a, b = operands(driver, dtype, 4)
    wrong = dict.fromkeys(["jobvl", "jobvr", "jobz", "jobu", "jobvt", "range", "uplo"], "?")
    wrong |= dict.fromkeys(["lda", "ldb", "ldvr", "ldz", "ldu", "ldvt", "lwork", "lrwork", "liwork"], 3)
    wrong |= {"itype": 4, "m": -1, "n": -1, "nrhs": -1, "il": 0, "iu": 5, "ldvl": 0}
    for name in (wrong.keys() & ARGUMENTS[driver].split()) - (set() if np.iscomplexobj(a) else {"lrwork"}):
        options = {"range": "I", name: wrong[name]} | ({"lwork": 1000} if name.startswith("job") else {})
        options |= {"work": np.zeros(1000, dtype)}
        call, expected = (solve(by, driver, a, b, **options) for by in (library, None))
        assert call.info < 0, name
        assert call.printed == expected.printed != ""
        assert_same_outputs(call, expected)


@pytest.mark.parametrize("driver", ARGUMENTS)
def test_a_failure_gives_lapacks_own_outputs(solve, library, dtype, driver):
    a, b = operands(driver, dtype, 4)
    if "gv" in driver:
        b[2, 2] = -1
    elif driver == "gesv":
        a[:, 2] = 0
    else:
        a[1, 0] = np.nan
    call, expected = (solve(by, driver, a, b) for by in (library, None))
    assert call.routes[0].startswith("the system: matrix 0 failed")
    assert_same_outputs(call, expected)
    assert call.info == (4 + 3 if "gv" in driver else 3 if driver == "gesv" else expected.info)


@pytest.mark.slow
@pytest.mark.parametrize("uplo", "lu")
def test_a_pencil_returns_its_factor_in_one_half(solve, library, device, dtype, uplo):
    n = 6 if is_slow(device) else 300
    a, b = operands("sygvd", dtype, n)
    other_half = np.tri(n, k=-1, dtype=bool) if uplo == "u" else ~np.tri(n, dtype=bool)
    a[other_half] = b[other_half] = np.nan
    call, expected = (solve(by, "sygvd", a, b, uplo=uplo, jobz="n") for by in (library, None))
    assert call.routes == [device]
    assert np.isnan(call.a[:n][other_half]).all()
    assert (np.isnan(call.b[:n]) == other_half).all()
    assert_near(call.b[:n][~other_half], expected.b[:n][~other_half], 1)
    assert_near(call.w, expected.w)


@pytest.mark.parametrize(("low", "high", "found"), [(1.5, 3.0, [2, 3]), (5.0, 6.0, []), (-np.inf, 1.0, [1])])
def test_an_interval_fills_only_the_columns_found(solve, library, device, dtype, low, high, found):
    call = solve(library, "syevx", np.diag([4, 2, 1, 3]).astype(dtype), range="V", low=low, high=high)
    assert (call.routes, call.found, list(call.w[: call.found])) == ([device], len(found), found)
    assert (call.z[:, len(found) :] == UNTOUCHED).all()
    assert not call.ifail[: len(found)].any()


@pytest.mark.parametrize("kind", [pytest.param("gaussian", marks=pytest.mark.slow), "nearly cyclic"])
def test_eigenvectors_are_packed_with_their_largest_entry_real(solve, library, device, dtype, kind):
    n = 7 if is_slow(device) else 300 if kind == "gaussian" else 20
    a, eps = gaussian(dtype, n, n), np.finfo(dtype).eps
    a = a if kind == "gaussian" else np.roll(np.eye(n, dtype=dtype), 1, 0) + eps**0.75 * a
    call = solve(library, "geev", a, jobvl="V")
    assert call.routes == [device]
    w = call.w if np.iscomplexobj(a) else call.w + 1j * call.wi
    for packed, matrix, values in [(call.vr[:n], a, w), (call.vl[:n], a.conj().T, w.conj())]:
        v = packed.astype(np.result_type(dtype, np.complex64))
        for j in [] if np.iscomplexobj(a) else np.flatnonzero(call.wi > 0):
            v[:, j], v[:, j + 1] = packed[:, j] + 1j * packed[:, j + 1], packed[:, j] - 1j * packed[:, j + 1]
        assert_near(matrix @ v, v * values)
        assert_near(np.linalg.norm(v, axis=0), np.ones(n), 1)
        assert (np.where(v.imag == 0, abs(v), 0).max(0) >= (1 - 2 * eps) * abs(v).max(0)).all()


@pytest.mark.slow
def test_gesv_returns_factors_that_lapack_can_use(solve, library, device, dtype):
    n = 40 if is_slow(device) else 1100
    scales = 2.0 ** np.random.default_rng(0).integers(-20, 20, (2, n))
    plain, b = gaussian(dtype, n, n) + 3 * np.eye(n, dtype=dtype), gaussian(dtype, n, 3, seed=1)
    a = (scales[0, :, None] * plain * scales[1]).astype(dtype)
    call = solve(library, "gesv", a, b)
    assert call.routes == [device]
    order, lu = np.arange(n), call.a[:n]
    for k, place in enumerate(call.ipiv - 1):
        assert place >= k
        order[[k, place]] = order[[place, k]]
    product = (np.tril(lu, -1) + np.eye(n, dtype=dtype)) @ np.triu(lu)
    assert_near((product / scales[0, order, None] / scales[1]).astype(dtype), plain[order], 1)
    for x in call.b[:n], scipy.linalg.lu_solve((lu, call.ipiv - 1), b):
        assert (abs(a @ x - b) <= n * np.finfo(dtype).eps * (abs(a) @ abs(x))).all()


@pytest.mark.parametrize("kind", ["growth", "overflow"])
def test_gesv_hands_back_factors_that_are_unfit(solve, library, dtype, kind):
    big = np.finfo(dtype).max ** 0.75
    a = wilkinson(dtype, 12) if kind == "growth" else np.array([[1.9 / big, 1 / big], [big, 1.9 * big]], dtype)
    if kind == "overflow":  # each row is scaled to a largest entry near 1, and the tiny one then has the pivot
        a[1, 0] /= 4
    call, expected = (solve(by, "gesv", a, a[:, :1]) for by in (library, None))
    assert call.routes == ["the system: the factors grew, or left the range of the type"]
    assert_same_outputs(call, expected)


def test_gesv_factors_even_with_nothing_to_solve(solve, library, device):
    call = solve(library, "gesv", np.array([[0.0, 2], [4, 1]]), np.zeros((2, 0)))
    assert (call.routes, call.info, list(call.ipiv), call.a[:2].tolist()) == ([device], 0, [2, 2], [[4, 1], [0, 2]])


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_the_system(solve, library_with):
    library, a = library_with(DEVICE="cuda", MIN_N="0"), np.diag([2.0, 1.0])
    assert solve(library, "syev", a).routes == ["cuda"]
    if (child := os.fork()) == 0:
        try:
            call = solve(library, "syev", a)
            os._exit(int(list(call.w) != [1, 2] or "after fork" not in call.routes[0]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_calls_from_many_threads(library):
    def values(n):
        a = gaussian(np.float64, n, n, seed=n)
        call = invoke(library.dsyevd_, "syevd", prepare(library.dsyevd_, "syevd", a))
        assert_near(call.w, np.linalg.eigvalsh(a))

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(values, list(range(2, 12)) * 4))


def test_calls_from_pumices_own_threads_are_forwarded():
    settings = {"PUMICE_LAPACK_DEVICE": "cpu", "PUMICE_LAPACK_MIN_N": "0", "PUMICE_LAPACK_VERBOSE": "1"}
    done = run_program("test_lapack_reentry", **settings)
    assert done.returncode == 0, done.stderr
    *inner, outer = re.findall(r"dgesdd_ 40 x 40 on (.*)", done.stderr)
    assert (set(inner), outer) == ({"the system: re-entrant"}, "cpu")
    assert len(inner) > 8


def test_by_default_small_problems_stay_on_the_system(solve, library_with):
    a = gaussian(np.float64, 20, 20)
    call = solve(library_with(), "geev", a)
    assert call.routes == ["the system: small"]
    assert_same_outputs(call, solve(None, "geev", a))


@pytest.mark.parametrize(("shape", "is_large"), [((5, 5), 0), ((6, 6), 1), ((30, 5), 0), ((5, 30), 0), ((6, 9), 1)])
def test_an_oblong_matrix_is_routed_by_its_shorter_side(solve, library_with, shape, is_large):
    call = solve(library_with(MIN_N="6"), "gesdd", gaussian(np.float64, *shape))
    (route,) = call.routes
    assert re.match("the system: small" if not is_large else "cuda$" if HAS_GPU else "the system: cuda:0 is not", route)
    assert call.info == 0


def test_a_named_gpu_that_is_absent_is_reported_once(library_with, capfd):
    function = library_with(DEVICE="cuda:63", MIN_N="0", VERBOSE="0").dsyev_
    for _ in range(2):
        assert list(invoke(function, "syev", prepare(function, "syev", np.diag([2.0, 1.0]))).w) == [1, 2]
    assert re.fullmatch("pumice_lapack: using the system's LAPACK, as .*\n", capfd.readouterr().err)


@pytest.mark.parametrize("setting", ["DEVICE=gpu", "DEVICE=cuda:", "MIN_N=-1", "MIN_N=1e3"])
def test_a_bad_setting_is_reported(library_with, capfd, setting):
    name, value = setting.split("=")
    library_with(**{name: value})
    assert f"ignoring PUMICE_LAPACK_{name}" in capfd.readouterr().err
