"""Sparse matrices whose spectra are known."""

import numpy as np
import scipy.sparse as sp


def laplacian(*sides, dtype=np.float64):
    """With Dirichlet boundaries, and its eigenvalues. The complex one has phases on its edges."""
    a, values = sp.csr_array((1, 1)), np.zeros(1)
    for side in sides:
        a = sp.kronsum(a, sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side)))
        values = np.add.outer(2 - 2 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1)), values).ravel()
    if np.dtype(dtype).kind == "c":
        phases = sp.diags_array(1j ** np.random.default_rng(0).integers(4, size=len(values)))
        a = phases @ a @ phases.conj()
    return sp.csr_array(a).astype(dtype), np.sort(values)


def random_sparse(rows, columns, dtype, density=0.2, seed=0):
    """With one full row and one empty row, where there is room."""
    rng = np.random.default_rng(seed)
    a = rng.standard_normal((rows, columns)) + 1j * rng.standard_normal((rows, columns))
    kept = rng.random((rows, columns)) < density
    kept[1:2], kept[2:3] = True, False
    return sp.csr_array(((a if np.dtype(dtype).kind == "c" else a.real) * kept).astype(dtype))


def with_spectrum(values, dtype=np.float64, seed=0):
    q = np.linalg.qr(
        random_sparse(len(values), len(values), np.result_type(dtype, 1.0), 1, seed).toarray() + np.eye(len(values))
    )[0]
    q = np.linalg.qr(q.astype(np.result_type(dtype, np.float64)))[0]
    a = (q * values) @ q.conj().T
    return ((a + a.conj().T) / 2).astype(dtype)


def scrambled(a, form=sp.csr_array, index_type=np.int32):
    """The same matrix with each entry split in two, and the indices of each row or column in a random order."""
    a = form(a)
    lines = np.repeat(np.arange(len(a.indptr) - 1), 2 * np.diff(a.indptr))
    order = np.lexsort((np.random.default_rng(0).random(len(lines)), lines))
    b = form(a.shape, dtype=a.dtype)
    b.data, b.indptr = np.repeat(a.data / 2, 2)[order], (2 * a.indptr).astype(index_type)
    b.indices = np.repeat(a.indices, 2)[order].astype(index_type)
    return b


def convection_diffusion(side, wind=1.0, anisotropy=1.0, dtype=np.float64):
    """Upwind differences on a square; without wind it is symmetric."""
    along = sp.diags_array([-1 - wind, 2 + wind, -1], offsets=[-1, 0, 1], shape=(side, side), dtype=float)
    across = sp.diags_array([-1 - wind / 2, 2 + wind / 2, -1], offsets=[-1, 0, 1], shape=(side, side), dtype=float)
    return sp.csr_array(sp.kronsum(along, anisotropy * across)).astype(dtype)
