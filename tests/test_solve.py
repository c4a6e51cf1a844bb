"""solve, lu_factor and lu_solve in full precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pumice
from pumice import Status
from support import TYPES, is_slow, stride_forms
from systems import BLOCKED, assert_small, assert_solves, definite, gaussian, wilkinson

FORMS = {"N": lambda a: a, "T": lambda a: a.swapaxes(-1, -2), "C": lambda a: a.conj().swapaxes(-1, -2)}


def statuses(a, b, **options):
    x, status = pumice.solve(a, b, on_error="nan", return_status=True, **options)
    assert np.isnan(x[status != 0]).all()
    assert np.isfinite(x[status == 0]).all()
    return x, list(status)


@pytest.mark.parametrize(
    ("n", "k"), [(0, 2), (1, 1), (2, 1), (3, 1), (4, 1), (32, 1), (5, 0), (8, 3), (3, 40), (21, 1), (45, 35)]
)
def test_sizes(device, dtype, path, n, k):
    a, b = gaussian(dtype, 2, n, n), gaussian(dtype, 2, n, k, seed=1)
    assert_solves(a, pumice.solve(a, b, device=device), b)
    a = definite(dtype, 2, n)
    assert_solves(a, pumice.solve(a, b, assume_a="pos", device=device), b)


@pytest.mark.parametrize("trans", FORMS)
@pytest.mark.parametrize("structure", ["gen", "lower", "upper"])
def test_forms_and_halves(device, path, trans, structure):
    a = gaussian(np.complex128, 2, 19, 19) if structure == "gen" else definite(np.complex128, 2, 19)
    half = {"gen": np.ones((19, 19)), "lower": np.tri(19), "upper": np.tri(19).T}[structure]
    given, b = np.where(half, a, np.nan), gaussian(np.complex128, 2, 19, 3, seed=1)
    options = {"assume_a": "gen" if structure == "gen" else "pos", "lower": structure == "lower", "device": device}
    assert_solves(FORMS[trans](a), pumice.solve(given, b, trans=trans, **options), b)
    factors = pumice.lu_factor(given, **options)
    x, info = pumice.lu_solve(factors, b, trans=trans, return_info=True, device=device)
    assert_solves(FORMS[trans](a), x, b)
    assert ((info.backward_error > 0) & (info.backward_error < 1e-15)).all()


def assert_factors(a, f):
    order, rows, columns = np.moveaxis(f.pivots, -1, 0)
    scaled = np.take_along_axis(a * 2.0 ** (rows[..., None] + columns[:, None]), order[..., None], 1).astype(a.dtype)
    lower, upper = np.tril(f.triangles, -1) + np.eye(a.shape[-1]), np.triu(f.triangles)
    assert abs(lower).max() < 1.415
    assert_small(lower @ upper - scaled, scaled)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("n", "threads", "cluster"), [(70, 256, 16), (100, 64, 16), (150, 32, 16), (150, 32, 2), (125, 32, 0), (200, 32, 0)]
)
def test_every_kind_of_leaf_gives_the_same_factors(dtype, n, threads, cluster):
    """One block, a cluster, a grid and the narrow grid, with one row to a thread and several."""
    a = gaussian(dtype, 2 if n < 150 else 1, n, n)
    with pumice.tuning(lu_leaf_threads=threads, lu_cluster_blocks=cluster):
        f = pumice.lu_factor(a, device="cuda")
    assert_factors(a, f)
    assert np.array_equal(f.pivots, pumice.lu_factor(a, device="cuda").pivots)


@pytest.mark.parametrize("vector_bytes", [0, 32, 64])
def test_the_cpus_factors_at_every_edge_of_a_panel_a_band_and_a_span(dtype, vector_bytes):
    for n in (*range(1, 36), 65, 130, 259):
        rows, columns = 2.0 ** np.random.default_rng(n).integers(-20, 20, (2, n))
        a = (gaussian(dtype, 2, n, n) * rows[:, None] * columns).astype(dtype)
        with pumice.tuning(cpu_vector_bytes=vector_bytes):
            f = pumice.lu_factor(a)
            assert_factors(a, f)
            for form in stride_forms(a).values():
                assert np.array_equal(pumice.lu_factor(form).triangles, f.triangles)
        parts = np.maximum(abs(a.real), abs(a.imag)) * 2.0 ** f.pivots[..., 1:2]
        for largest in parts.max(-1), (parts * 2.0 ** f.pivots[:, None, :, 2]).max(-2):
            assert ((largest >= 1) & (largest < 2)).all()


def test_the_largest_order_that_the_lanes_take(dtype):
    a, b = gaussian(dtype, 31, 48, 48), gaussian(dtype, 31, 48, 3, seed=1)
    a[5] = wilkinson(dtype, 48)
    assert_solves(a, pumice.solve(a, b), b)


def test_a_batch_of_many_pieces(dtype):
    a, b = gaussian(dtype, 700, 50, 50), gaussian(dtype, 700, 50, 1, seed=1)
    a[333, 49, 49], a[699, 20] = np.nan, 0
    x, status = statuses(a, b)
    assert {k: code for k, code in enumerate(status) if code} == {333: Status.NOT_FINITE, 699: Status.SINGULAR}
    assert_solves(*(np.delete(array, [333, 699], 0) for array in (a, x, b)))


@pytest.mark.gpu
@pytest.mark.parametrize(("structure", "trans"), [("gen", "N"), ("gen", "T"), ("pos", "N")])
def test_vectors_pass_through_several_blocks(dtype, structure, trans):
    a = gaussian(dtype, 2, 270, 270) if structure == "gen" else definite(dtype, 2, 270)
    b = gaussian(dtype, 2, 270, 2, seed=1)
    factors = pumice.lu_factor(a, assume_a=structure, device="cpu")
    assert_solves(FORMS[trans](a), pumice.lu_solve(factors, b, trans=trans, device="cuda"), b)


def test_it_is_as_accurate_as_lapack(device, dtype):
    n = 140 if is_slow(device) else 700
    a, b = gaussian(dtype, n, n), gaussian(dtype, n, 2, seed=1)
    errors = [abs(a.astype(np.clongdouble) @ x - b).max() for x in (pumice.solve(a, b, device=device), lapack(a, b))]
    assert errors[0] <= 5 * errors[1]


def lapack(a, b):
    import scipy.linalg

    return scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b)


def test_members_fail_alone(device, dtype, path):
    a, b = gaussian(dtype, 7, 6, 6), gaussian(dtype, 7, 6, 2, seed=1)
    a[1], a[2, 3, 4], b[3, 1, 1], a[4, :, 2] = 1, np.nan, np.inf, 0
    a[5] *= np.finfo(dtype).smallest_normal
    b[5] *= 1e10
    x, status = statuses(a, b, device=device)
    assert status == [0, Status.SINGULAR, Status.NOT_FINITE, Status.NOT_FINITE, Status.SINGULAR, Status.OVERFLOW, 0]
    assert_solves(a[::6], x[::6], b[::6])
    with pytest.raises(pumice.LinAlgError, match=r"matrix 1 .* singular"):
        pumice.solve(a, b, device=device)


def test_overflow_from_a_tiny_column_is_reported(device, dtype, path):
    a, b = gaussian(dtype, 2, 6, 6), 1e10 * gaussian(dtype, 2, 6, 2, seed=1)
    a[0, :, 2] *= np.finfo(dtype).smallest_normal
    for precision in ("full", "fp32"):
        assert statuses(a, b, precision=precision, device=device)[1] == [Status.OVERFLOW, 0]
    x, status = pumice.lu_solve(pumice.lu_factor(a), b, device=device, on_error="nan", return_status=True)
    assert status.tolist() == [Status.OVERFLOW, 0]
    assert np.isnan(x[0]).all()
    a[0, :, 2] /= 1000
    assert pumice.inv(a, device=device, on_error="nan", return_status=True)[1].tolist() == [Status.OVERFLOW, 0]


def test_equal_rows_are_singular(device):
    a = gaussian(np.float64, 50, 6, 6)
    a[:, 4] = a[:, 1]
    assert statuses(a, a[..., :1], device=device)[1] == [Status.SINGULAR] * 50


def test_an_indefinite_member_fails_alone(device, dtype, path):
    a, b = definite(dtype, 3, 12), gaussian(dtype, 3, 12, 1)
    a[1, 7, 7] *= -1
    assert statuses(a, b, assume_a="pos", device=device)[1] == [0, Status.NOT_POSITIVE_DEFINITE, 0]


def test_subnormal_pivots(device, dtype, path):
    tiny = np.finfo(dtype).smallest_normal / 256
    for a in tiny * np.eye(2)[::-1], np.diag([np.finfo(dtype).max / 4, tiny]):
        a = a.astype(dtype)
        assert np.array_equal(pumice.solve(a, a @ np.array([1, 2], dtype), device=device), [1, 2])
    tiny_column = np.array([[1, tiny], [1, 3 * tiny]], dtype)
    assert np.array_equal(pumice.solve(tiny_column, tiny_column[:, 1], device=device), [0, 1])


@pytest.mark.parametrize("waits", [0, 1000])
@pytest.mark.parametrize("n", [30, 140])
def test_growth_is_repaired(device, dtype, n, waits):
    a = np.stack([gaussian(dtype, n, n), wilkinson(dtype, n)])
    b = gaussian(dtype, 2, n, 1, seed=1)
    with pumice.tuning(solve_waits_min_n=waits):
        assert_solves(a, pumice.solve(a, b, device=device), b, units=0.5)


def test_more_members_than_a_grid_is_high(device):
    a, b = gaussian(np.float32, 70000, 2, 2), gaussian(np.float32, 70000, 2, 1, seed=1)
    assert_solves(a, pumice.solve(a, b, device=device), b)


def test_chunks(device, path):
    a, b = gaussian(np.float64, 9, 12, 12), gaussian(np.float64, 9, 12, 2, seed=1)
    with pumice.tuning(chunk_bytes=12000):
        chunked = pumice.solve(a, b, device=device)
    assert_solves(a, chunked, b)


def test_any_strides(device, path):
    a, b = gaussian(np.complex64, 3, 14, 14), gaussian(np.complex64, 3, 14, 13, seed=1)
    for a_form, b_form in zip(stride_forms(a).values(), stride_forms(b).values(), strict=True):
        assert_solves(a, pumice.solve(a_form, b_form, device=device, return_info=True).x, b)


def test_shapes_and_types_follow_numpy():
    a, b = gaussian(np.float64, 2, 1, 4, 4), gaussian(np.complex64, 3, 4, 2)
    for sides in b, b[0, :, 0], [1, 2, 3, 4]:
        np.testing.assert_allclose(pumice.solve(a, sides), np.linalg.solve(a, sides), strict=True)
    assert pumice.solve(a[:, 0], np.ones((2, 4))).shape == (2, 4)
    np.testing.assert_allclose(pumice.lu_solve(pumice.lu_factor(a), b.real), np.linalg.solve(a, b.real), strict=True)


def test_bad_arguments_are_refused():
    a = np.eye(3)
    for call, error, text in [
        (lambda: pumice.solve(a, np.ones(4)), ValueError, "a row for each"),
        (lambda: pumice.solve(a[:2], np.ones(2)), ValueError, "square"),
        (lambda: pumice.solve(a, a, precision="fp8"), ValueError, "precision must be"),
        (lambda: pumice.solve(a, a, assume_a="sym"), ValueError, "assume_a must be"),
        (lambda: pumice.solve(a.astype(np.float16), a), TypeError, "float16"),
        (lambda: pumice.lu_solve((a, [0, 1, 2]), a), TypeError, "lu_factor"),
        (lambda: pumice.lu_solve(pumice.lu_factor(a), 1j * a), TypeError, "complex128"),
        (lambda: pumice.lu_factor(0 * a), pumice.LinAlgError, "singular"),
    ]:
        with pytest.raises(error, match=text):
            call()


@given(st.sampled_from(TYPES), st.integers(1, 20), st.integers(0, 99), st.floats(-1, 1), st.booleans())
def test_scaled_rows_and_columns(device, dtype, n, seed, level, is_blocked):
    reach = np.finfo(dtype).maxexp / 8
    rows, columns = 2 ** np.random.default_rng(seed).uniform(-reach, reach, (2, n, 1))
    a = (2 ** (5 * reach * level) * rows * gaussian(dtype, n, n, seed=seed) * columns.T).astype(dtype)
    b = a @ (gaussian(dtype, n, 1, seed=seed + 1) / columns).astype(dtype)
    with pumice.tuning(**BLOCKED if is_blocked else {}):
        assert_solves(a, pumice.solve(a, b, device=device), b)
