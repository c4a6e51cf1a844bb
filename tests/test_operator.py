"""Operators: products in every layout and format, what they detect, and what they refuse."""

import sys
import threading
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import pumice
from sparse_families import laplacian, random_sparse, scrambled
from support import needs_card, run_program

FORMS = {
    "dense": lambda a: a.toarray(),
    "column-major": lambda a: a.toarray(order="F"),
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
    "coo": sp.coo_array,
    "scrambled csr": scrambled,
    "scrambled csc, 64 bits": lambda a: scrambled(a, sp.csc_array, np.int64),
    "callable": aslinearoperator,
}
UNIT_ROUNDOFF = {"fp32": 2.0**-24, "bf16": 2.0**-8, "fp16": 2.0**-11, "fp8_e4m3": 2.0**-4, "fp8_e5m2": 2.0**-3}


def assert_products(op, m, t=0.0, widths=(1, 4), within=None):
    for adjoint, dense in ((False, m), (True, m.conj().T)):
        for width in widths:
            x = random_sparse(dense.shape[1], width, m.dtype, 1, width).toarray()
            y = op.matvec(x, t=t, adjoint=adjoint)
            assert y.dtype == m.dtype
            bound = (within or 20 * np.finfo(m.dtype).eps) * (abs(dense).max(initial=0) * abs(x).sum(axis=0))
            assert (abs(y - dense @ x) <= bound).all()


@pytest.mark.parametrize("form", FORMS)
def test_products_in_every_form(form, dtype, device):
    a, b = random_sparse(23, 17, dtype), random_sparse(23, 17, dtype, seed=1)
    with pumice.tuning(operator_segment_bits=2):
        assert_products(pumice.Operator(FORMS[form](a), device=device), a.toarray())
        for first, second in ((FORMS[form](a), b), (a.toarray(), FORMS[form](b)), (a, FORMS[form](b))):
            assert_products(pumice.Operator(first, second, device=device), (a - 2 * b).toarray(), -2, [2])


def test_every_width_and_several_tiles(dtype, device):
    a = random_sparse(150, 150, dtype, 0.03)
    with pumice.tuning(operator_gpu_threads=64):
        assert_products(pumice.Operator(a, device=device), a.toarray() + 3 * np.eye(150, dtype=dtype), 3, [3, 21, 136])


@pytest.mark.parametrize("storage", UNIT_ROUNDOFF)
@pytest.mark.parametrize("form", ["dense", "csc"])
def test_narrow_storage_is_scaled_into_range(storage, form, dtype, device):
    for scale in (1e-30, 1e30):
        a = (scale * random_sparse(20, 20, dtype)).astype(dtype)
        with pumice.tuning(operator_panel_bytes=700):
            op = pumice.Operator(FORMS[form](a), storage=storage, device=device)
            assert_products(op, a.toarray(), widths=[4], within=20 * np.finfo(dtype).eps + UNIT_ROUNDOFF[storage])
            stored = op.matvec(np.eye(20, dtype=dtype))
        change = np.linalg.norm((stored - a.toarray()) / scale, 2) * scale
        assert change <= op.storage_error <= 2 * change
        assert op.nbytes < pumice.Operator(FORMS[form](a), device=device).nbytes or change == 0 or form == "csc"


def test_sums_of_narrow_entries_are_wide(device):
    op = pumice.Operator(np.ones((1, 5001), np.float32), storage="fp8_e4m3", device=device)
    assert op.matvec(np.ones(5001, np.float32)) == 5001


@pytest.mark.parametrize("form", FORMS)
def test_multiples_of_the_identity_are_detected(form, device):
    a = laplacian(6)[0]
    for multiple in (0, 1, -2.5):
        op = pumice.Operator(a, FORMS[form](sp.csr_array(multiple * np.eye(6))), device=device)
        assert op.b_multiple == pytest.approx(multiple, rel=1e-15)
        assert op.eigenvalue(5.0, 1, np.array([1, 3])) == pytest.approx([5, 5 + 2 * multiple])
        assert_products(op, a.toarray() + 2 * multiple * np.eye(6), 2, [1])
    for other in (np.diag([1, 1, 1, 1, 1, 2.0]), np.eye(6) + 1e-9 * np.eye(6, k=5), np.diag([1, 1, 1, 1, 1, 0.0])):
        with pytest.raises(ValueError, match="multiple of the identity"):
            pumice.Operator(a, FORMS[form](sp.csr_array(other)), device=device).eigenvalue(1, 0, 1)


def test_a_complex_multiple(device):
    a = laplacian(6, dtype=complex)[0]
    op = pumice.Operator(a, sp.csc_array(2j * np.eye(6)), device=device)
    assert op.eigenvalue(1.0, 0, 1) == 1 + 2j
    assert_products(op, a.toarray() + 2j * np.eye(6), 1)


@pytest.mark.parametrize("form", FORMS)
def test_symmetry_is_detected(form, dtype, device):
    a = laplacian(5, 4, dtype=dtype)[0]
    assert pumice.Operator(FORMS[form](a), device=device).is_hermitian
    skewed = a + sp.csr_array(([np.sqrt(np.finfo(dtype).eps) * 10], ([3], [7])), a.shape, dtype)
    assert not pumice.Operator(FORMS[form](skewed), device=device).is_hermitian


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1)])
@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
def test_empty_and_tiny(shape, form, device):
    assert_products(pumice.Operator(FORMS[form](sp.csr_array(np.ones(shape))), device=device), np.ones(shape))


def test_vectors_types_and_ownership(device):
    a = np.arange(6).reshape(2, 3)
    op = pumice.Operator(a, device=device)
    a[...] = 0
    assert (op.shape, op.dtype) == ((2, 3), "float64")
    assert op.matvec([1, 1j, 0]).tolist() == [1j, 3 + 4j]
    assert op.matvec(np.ones((6, 4), np.float32)[::-2, ::2]).tolist() == [[3, 3], [12, 12]]
    assert pumice.Operator(np.eye(2, dtype=np.float32), 1j * np.eye(2), device=device).dtype == "complex128"
    assert pumice.Operator(np.eye(2, dtype=np.float32), storage="fp64", device=device).dtype == "float64"


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_bad_indices_are_refused(form, index_type, device):
    for array, place, value, words in [
        ("indices", 3, 6, "out of range"),
        ("indices", 0, -1, "out of range"),
        ("indices", 2, np.iinfo(index_type).max, "out of range"),
        ("indptr", 0, 1, "must rise"),
        ("indptr", 3, 1000, "must rise"),
        ("indptr", 2, -4, "must rise"),
    ]:
        a = scrambled(laplacian(6)[0], form, index_type)
        getattr(a, array)[place] = value
        with pytest.raises(ValueError, match=words):
            pumice.Operator(a, device=device)


def test_bad_arguments_are_refused(device):
    def make(*arguments, **options):
        return pumice.Operator(*arguments, device=device, **options)

    def failing(x):
        raise ZeroDivisionError("the caller's own")

    upper = np.triu(np.ones((3, 3)))
    for error, words, call in [
        (pumice.LinAlgError, "NaN", lambda: make(sp.csr_array(np.diag([1, np.nan])))),
        (pumice.LinAlgError, "B contains", lambda: make(np.eye(2), np.diag([1, np.inf]))),
        (ValueError, "two dimensions", lambda: make(np.ones(3))),
        (ValueError, "like A", lambda: make(np.eye(3), np.eye(2))),
        (ValueError, "storage", lambda: make(np.eye(3), storage="int8")),
        (ValueError, "3 entries", lambda: make(np.eye(3)).matvec(np.ones(2))),
        (ValueError, "finite", lambda: make(np.eye(3)).matvec(np.ones(3), t=np.nan)),
        (ValueError, "not square", lambda: make(np.ones((2, 3))).matvec(np.ones(3), t=1)),
        (TypeError, "shape=", lambda: make(lambda x: x)),
        (ValueError, "must return", lambda: make(lambda x: x[1:], shape=(3, 3), like=upper)),
        (ZeroDivisionError, "caller's own", lambda: make(failing, shape=(3, 3), like=upper)),
        (RuntimeError, "adjoint", lambda: make(upper.dot, shape=(3, 3), like=upper).matvec(upper, adjoint=True)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_threads_share_an_operator(device):
    a = random_sparse(30, 30, np.float64)
    op, results = pumice.Operator(a, device=device), []
    threads = [threading.Thread(target=lambda: results.append(op.matvec(np.eye(30), adjoint=True))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [(y == a.T.toarray()).all() for y in results] == [True] * 4


@pytest.mark.gpu
@pytest.mark.parametrize("reach", [1, 45, 171, 400])
def test_tiles_are_taken_across_the_planes(reach):
    a = sp.diags_array([1.0, 2, 3], offsets=[-1, 0, reach], shape=(900, 900), format="csr")
    x = np.random.default_rng(0).integers(9, size=(900, 32)).astype(float)
    with pumice.tuning(operator_gpu_threads=64, operator_gpu_tile_rows=4):
        assert (pumice.Operator(a, device="cuda").matvec(x) == a @ x).all()


def test_dense_products_in_slabs(dtype):
    a = random_sparse(70, 55, dtype, 1).toarray()
    op, x, y = pumice.Operator(a), a.T[:, 3:8], a[:, 3:8]
    try:
        pumice.set_threads(3)
        products = op.matvec(x), op.matvec(y, adjoint=True)
    finally:
        pumice.set_threads(0)
    for found, wanted in zip(products, (a @ x, a.conj().T @ y), strict=True):
        assert abs(found - wanted).max() <= 20 * np.finfo(dtype).eps * abs(wanted).max()


def test_from_c(device):
    done = run_program("test_operator", device)
    assert done.returncode == 0, done.stderr


def test_what_a_callable_gets_does_not_depend_on_imports(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", ModuleType("cupy"))
    kinds = set()
    pumice.Operator(lambda x: kinds.add(type(x)) or x, shape=(3, 3), dtype=float, device=device).matvec(np.ones(3))
    assert kinds == {np.ndarray}


@pytest.mark.gpu
@needs_card
@pytest.mark.filterwarnings("ignore:Sparse")
def test_matrices_on_the_card():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    from cupyx.scipy import sparse

    a, values = laplacian(40, 30)
    dense, x = torch.from_numpy(a.toarray()).cuda(), np.random.default_rng(0).standard_normal(1200)
    for matrix, options in [
        *((form, {}) for form in (dense, dense.to_sparse_csr(), dense.to_sparse_csc(), dense.to_sparse())),
        *((form(a), {}) for form in (sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix)),
        (lambda v: dense @ v, {"shape": a.shape, "dtype": torch.float64, "device": "cuda"}),
        (lambda v: cupy.asarray(dense) @ v, {"shape": a.shape, "like": cupy.empty(0)}),
    ]:
        op = pumice.Operator(matrix, **options)
        assert op.device == "cuda:0"
        assert np.allclose(op.matvec(torch.from_numpy(x).cuda()).cpu(), a @ x)
        assert np.allclose(op.matvec(cupy.asarray(x)).get(), a @ x)
        estimate = pumice.logdet(op, method="slq")
        assert abs(estimate.value - np.log(values).sum()) <= estimate.error
