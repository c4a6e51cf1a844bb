"""Calls of every kind, tuned so that small inputs launch every kernel. The reliability tests share them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

import numpy as np
import scipy.sparse

import families
import pumice
from pumice import _native
from pumice._algebra import Algebra
from pumice._eig_rules import forward, reverse
from pumice._frameworks import TYPES as TYPE_NAMES
from pumice._runtime import CPU, context, cuda
from sparse_families import convection_diffusion, laplacian, random_sparse, scrambled
from systems import BLOCKED, definite, gaussian, wilkinson

LARGE_EIG = {
    "eig_gpu_max_n": 0,
    "eig_gpu_batched_max_n": 0,
    "eig_gpu_deflation_window": 8,
    "eig_gpu_chain_steps": 20,
    "eig_gpu_rounds_per_launch": 3,
    "eig_gpu_vector_block": 5,
    "eig_gpu_panel_vectors": 1,
}
NO_LANES = {"cpu_vector_bytes": 0}
BY_LAPACK = NO_LANES | {"eig_cpu_core_max_n": 0, "eigh_cpu_core_max_n": 0, "svd_cpu_core_max_n": 0}
LARGE_EIGH = BY_LAPACK | {"eigh_gpu_small_max_n": 0, "eigh_gpu_leaf": 5}
LARGE_SVD = BY_LAPACK | {"svd_small_max_rows": 0, "eigh_gpu_leaf": 5}
TWO_STAGES = {
    "eigh_gpu_two_stage_min_n": 0,
    "svd_gpu_one_block_max_n": 0,
    "svd_gpu_spread_rounds": 0,
    "eigh_gpu_panel_min_rows": 32,
    "eigh_gpu_look_ahead_min_n": 0,
}
# As few as the emulated GPU has, so that a card takes the same routes.
SMALL_GPU = {"gpu_resident_blocks": 2, "gpu_min_warps_per_processor": 0}


@dataclass
class Job:
    routine: Callable
    inputs: list
    options: dict = field(default_factory=dict)
    tuning: dict = field(default_factory=dict)

    def __str__(self):
        shapes = ", ".join(f"{x.dtype}{list(x.shape)}" for x in self.inputs)
        return f"{self.routine.__name__}({shapes}, {self.options}) with {self.tuning}"

    def __call__(self, device, place=lambda x: x):
        """The results, as a list of NumPy arrays. `place` moves an input to its framework."""
        with pumice.tuning(**self.tuning):
            return arrays_in(self.routine(*map(place, self.inputs), **self.options, device=device))


def arrays_in(result):
    if isinstance(result, tuple | list):
        return [array for part in result for array in arrays_in(part)]
    on_host = result.cpu() if hasattr(result, "cpu") else result.get() if hasattr(result, "get") else result
    return [] if result is None else [np.asarray(on_host)]


def are_equal(results, expected):
    return [x.tobytes() for x in results] == [x.tobytes() for x in expected]


def factor_and_solve(a, b, device, trans="N", **options):
    return pumice.lu_solve(pumice.lu_factor(a, **options, device=device), b, trans=trans, device=device)


def widen(x, device):
    return pumice.convert(x, "float32", device=device)


def reordered(device, name):
    """Python reaches a copy between layouts of a narrow type only through its native module."""
    ctx, kind = context(cuda(0) if device == "cuda" else CPU), TYPE_NAMES.index(name)
    given = np.arange(12, dtype="u2" if name == "float16" else "u1").reshape(3, 4).T
    found, between = np.empty((4, 3), given.dtype), _native.allocate(ctx, kind, (4, 3))
    _native.copy_block(ctx, 0, _native.retype(given.__dlpack__(), kind), between)
    _native.copy_block(ctx, 0, between, _native.retype(found.__dlpack__(), kind))
    return found


def derivatives(a, *b, device):
    w, v = pumice.eigh(a, *b, device=device) if b else pumice.eig(a, device=device)
    k, options, name = Algebra(v, device), (len(b), 0), str(v.dtype).removeprefix("torch.")
    changes = forward(k, options, v, w, [a, a if b else None])
    return changes, reverse(k, options, v, w, changes, [name, name if b else None])


def products(a, x, *b, device, **options):
    op = pumice.Operator(a, *b, **options, device=device)
    return op.matvec(x, t=0.5), op.matvec(x, adjoint=True)


def by_callback(a, b, device):
    return pumice.cg(lambda x: a @ x, b, rtol=1e-2, device=device)


def preconditioned(a, b, device, is_definite=False, **options):
    factors = (pumice.parict if is_definite else pumice.parilut)(a, sweeps=1, device=device)
    return (pumice.cg if is_definite else pumice.gmres)(a, b, M=factors, rtol=1e-2, **options, device=device)


def interpolated(a, device, **options):
    return pumice.interpolate(pumice.logdet, pumice.Operator(a, device=device), t=[0.1, 1, 10], **options)([0.5, 2])


def replicated(a, device, **options):
    return pumice.logdet(pumice.Operator(a, device=[device, "cpu"]), **options)


def eig_jobs(dtype):
    spoilt = families.make("wild_entries", 6, dtype, 9)  # some need their vectors repaired
    for width in (2, 4, 8, 16, 32):
        yield Job(pumice.eig, [spoilt], {"left": True}, {"eig_gpu_team": width})
    for n in range(2, 9):
        yield Job(pumice.eig, [families.make("wild_entries", n, dtype, 40)], {}, {"eig_gpu_team": 1})
    yield Job(pumice.eig, [spoilt[:2]], {"sort": "real"}, NO_LANES | {"gpu_shared_bytes": 0})
    yield Job(pumice.eig, [gaussian(dtype, 34, 34)], {}, BY_LAPACK)
    yield Job(pumice.eigvals, [spoilt])
    yield Job(pumice.eig_condition, [spoilt[:2]])
    yield Job(pumice.eig, [spoilt[:2], gaussian(dtype, 6, 6)])
    yield Job(pumice.schur, [gaussian(dtype, 2, 12, 12)], {"sort": "lhp"}, BY_LAPACK | {"eig_reorder_window": 6})
    for n, team_max_n in ((3, 16), (7, 16), (13, 16), (17, 32), (5, 0)):
        for inputs in (
            [gaussian(dtype, 2, n, n)],
            [definite(dtype, 2, n), definite(dtype, 1, n) + np.eye(n, dtype=dtype)],
        ):
            yield Job(derivatives, inputs, {}, {"derivative_team_max_n": team_max_n})
    yield Job(pumice.eig, [families.make("wild_entries", 14, dtype, 2)], {"left": True}, LARGE_EIG | BY_LAPACK)
    yield Job(pumice.schur, [gaussian(dtype, 35, 35)], {}, LARGE_EIG | {"gpu_resident_blocks": 4})


def eigh_jobs(dtype):
    for n in (2, 3, 4, 7, 13, 25):
        yield Job(pumice.eigh, [gaussian(dtype, 3, n, n)], {}, {"eigh_gpu_few_max_n": n})
        yield Job(pumice.svd, [gaussian(dtype, 3, n + 1, n)], {}, {"svd_gpu_few_per_processor": 0})
    yield Job(pumice.eigh, [gaussian(dtype, 20, 20)], {}, {"eigh_gpu_thread_rows": 1})
    yield Job(pumice.svd, [gaussian(dtype, 3, 3, 3)])
    yield Job(
        pumice.svdvals, [gaussian(dtype, 34, 34)], {}, {"svd_gpu_small_max_n": 34, "svd_gpu_few_per_processor": 0}
    )
    yield Job(pumice.svd, [gaussian(dtype, 2, 12, 11)])
    yield Job(pumice.eigvalsh, [gaussian(dtype, 3, 3, 3)], {"subset_by_value": (0, 9)}, NO_LANES)
    yield Job(pumice.svdvals, [gaussian(dtype, 3, 4, 5)], {}, NO_LANES)
    yield Job(pumice.eigh, [gaussian(dtype, 2, 12, 12)], {"subset_by_index": (1, 4)}, LARGE_EIGH)
    for n in (20, 33, 65, 129):
        yield Job(pumice.eigvalsh, [gaussian(dtype, n, n)], {}, LARGE_EIGH | {"eigh_gpu_spread_threads": 32})
    for n in (35, 70):
        yield Job(pumice.eigh, [gaussian(dtype, n, n)], {}, LARGE_EIGH | TWO_STAGES)
    for kind in (1, 3):
        pencil = [gaussian(dtype, 2, 14, 14), definite(dtype, 2, 14)]
        yield Job(pumice.eigh, pencil, {"type": kind}, LARGE_EIGH | {"eigh_pencil_min_strip": 8})
    yield Job(pumice.svd, [gaussian(dtype, 2, 12, 14)], {}, LARGE_SVD)
    for n in (65, 129):
        yield Job(pumice.svdvals, [gaussian(dtype, n, n)], {}, LARGE_SVD | {"svd_gpu_threads_per_row": 1})
    yield Job(pumice.svd, [gaussian(dtype, 16, 14)], {"compute": "u"}, LARGE_SVD | {"svd_gpu_spread_min_n": 0})
    yield Job(pumice.svd, [gaussian(dtype, 40, 36)], {}, LARGE_SVD | TWO_STAGES)
    yield Job(pumice.svd, [gaussian(dtype, 64, 3)], {"full_matrices": False}, LARGE_SVD | {"svd_gpu_slab_rows": 30})
    yield Job(pumice.lstsq, [gaussian(dtype, 2, 6, 4), gaussian(dtype, 6, 2)], {}, LARGE_SVD)
    yield Job(pumice.pinv, [gaussian(dtype, 2, 5, 4)])
    yield Job(pumice.lstsq, [gaussian(dtype, 2, 5, 4), gaussian(dtype, 5, 2)])


def factor_jobs(dtype):
    for n in (2, 3, 4, 5, 9, 20):
        yield Job(pumice.solve, [gaussian(dtype, 3, n, n), gaussian(dtype, n)])
    a, positive, b = gaussian(dtype, 2, 20, 20), definite(dtype, 2, 20), gaussian(dtype, 20, 9, seed=1)
    for tuning in ({}, BLOCKED):
        for routine in (pumice.inv, pumice.slogdet, pumice.cond_estimate, pumice.qr, pumice.tri_inv, pumice.cholesky):
            yield Job(routine, [positive], {}, tuning)
        yield Job(factor_and_solve, [a, b], {"trans": "C"}, tuning)
        yield Job(pumice.solve, [wilkinson(dtype, 20), b[:, 0]], {}, tuning | {"solve_waits_min_n": 0})
    for routine in (pumice.cholesky, pumice.tri_inv):
        yield Job(routine, [definite(dtype, 1, 70)])
    for precision in ("fp32", "fp16", "bf16"):
        yield Job(pumice.solve, [a, b[:, 0]], {"precision": precision}, BLOCKED)
    yield Job(factor_and_solve, [positive, b[:, 0]], {"precision": "fp16", "assume_a": "pos"}, BLOCKED)
    dominant = a[0] + 30 * np.eye(20, dtype=dtype)
    yield Job(pumice.solve, [dominant, b[:, 0]], {}, BLOCKED | {"solve_gpu_fp16_min_n": 0, "solve_cpu_fp32_min_n": 0})
    for n, precision, cluster in ((130, "fp16", 2), (260 if dtype == np.float32 else 130, "full", 0)):
        tuning = {"lu_leaf_threads": 32, "lu_cluster_blocks": cluster}
        yield Job(pumice.solve, [gaussian(dtype, n, n), gaussian(dtype, n)], {"precision": precision}, tuning)


def entry_jobs(dtype):
    for n, tuning in (3, {}), (10, {}), (10, {"matmul_tiny_max_n": 0}):
        factors = [gaussian(dtype, 3, n, n), gaussian(dtype, 3, n, 2 * n)[..., ::2]]
        yield Job(pumice.matmul, factors, {"conj_a": True}, tuning)
    for x in (gaussian(dtype, 2, 40, 36), gaussian(dtype, 40, 36).T, gaussian(dtype, 7, 3)):
        yield Job(pumice.convert, [x], {"dtype": "complex64" if np.iscomplexobj(x) else "float16"})
    for n in (3, 40):
        yield Job(widen, [gaussian(dtype, n, n).real.astype(np.float16).T])
    for name in ("float16", "float8_e5m2"):
        yield Job(reordered, [], {"name": name})
    for n in (50, 200, 3000):
        yield Job(pumice.select, [gaussian(dtype, 2, n)], {"k": 7, "magnitude": True}, {"select_samples": 64})


def operator_jobs(dtype):
    a, b = random_sparse(20, 20, dtype), gaussian(dtype, 20, 8)
    tuning = {"operator_gpu_threads": 64, "operator_segment_bits": 3}
    for width, storage in ((1, None), (3, "fp16"), (8, "fp8_e4m3")):
        yield Job(products, [scrambled(a), b[:, :width], a.T], {"storage": storage}, tuning)
        yield Job(products, [a.toarray(), b[:, :width]], {"storage": storage}, tuning)
    grid, wind, b = laplacian(4, 4, dtype=dtype)[0], convection_diffusion(4, dtype=dtype), b[:16, :2]
    yield Job(by_callback, [grid.toarray(), b], {}, tuning)
    yield Job(preconditioned, [wind, b], {"sweeps": "exact"}, tuning)
    yield Job(preconditioned, [scipy.sparse.csr_array(wind[::-1]), b], {"sweeps": 2}, tuning)
    yield Job(preconditioned, [laplacian(70, dtype=dtype)[0], gaussian(dtype, 70)], {"is_definite": True}, tuning)
    yield Job(pumice.eigsh, [laplacian(7, 7, dtype=dtype)[0]], {"k": 1, "tol": 0.1}, tuning)
    sampled = {"samples": 4, "depth": 3, "rtol": 100}
    yield Job(pumice.logdet, [grid], {"method": "slq"} | sampled, tuning)
    yield Job(pumice.logdet, [wind], {"method": "slq", "gram": True, "reorthogonalize": True} | sampled, tuning)
    guided = {"operator_gpu_threads": 64, "trace_guided_min_bytes": 0, "trace_gpu_probes": 2}
    yield Job(pumice.traceinv, [laplacian(600, dtype=dtype)[0]], sampled | {"t": 1, "samples": 8, "depth": 24}, guided)
    yield Job(pumice.traceinv, [grid], {"method": "hutchinson", "samples": 4, "rtol": 100}, tuning)
    yield Job(pumice.traceinv, [grid], {"method": "exact"}, tuning)
    yield Job(pumice.traceinv, [grid], {"method": "slq", "rtol": 0.2, "t": [0, 1]}, tuning)
    yield Job(replicated, [grid], sampled | {"samples": 40, "method": "slq"}, tuning)
    for kind in ("spl", "eig"):
        yield Job(interpolated, [grid], {"kind": kind}, tuning)


@cache
def jobs(dtype):
    found = [job for kind in (entry_jobs, operator_jobs, factor_jobs, eigh_jobs, eig_jobs) for job in kind(dtype)]
    return [Job(job.routine, job.inputs, job.options, SMALL_GPU | job.tuning) for job in found]


@cache
def jobs_that_fill_a_card(dtype):
    """Their blocks wait for one another, in resident grids and in clusters."""
    a = gaussian(dtype, 3000, 3000)
    positive = a + a.conj().T + 400 * np.eye(3000, dtype=dtype)
    return [
        Job(pumice.eig, [a[:400, :400]]),
        Job(pumice.eigh, [a[:900, :900]]),
        Job(pumice.eigh, [a[:1500, :1500]], {}, TWO_STAGES),
        Job(pumice.svd, [a[:700, :600]]),
        Job(pumice.svd, [a[:1300, :1200]]),
        Job(pumice.solve, [a, a[0]]),
        Job(pumice.solve, [a, a[0]], {"precision": "fp32"}, {"lu_cluster_blocks": 0, "lu_leaf_threads": 32}),
        Job(pumice.cholesky, [positive]),
        Job(pumice.tri_inv, [positive]),
        Job(pumice.qr, [a[:900, :900]]),
    ]


def in_torch(x):
    torch = import_module("torch")
    if not scipy.sparse.issparse(x):
        return torch.as_tensor(x, device="cuda")
    make = torch.sparse_csr_tensor if x.format == "csr" else torch.sparse_csc_tensor
    return make(*map(in_torch, (x.indptr, x.indices, x.data)), x.shape, check_invariants=False)


def in_cupy(x):
    if not scipy.sparse.issparse(x):
        return import_module("cupy").asarray(x)
    make = getattr(import_module("cupyx.scipy.sparse"), f"{x.format}_matrix")
    return make(tuple(map(in_cupy, (x.data, x.indices, x.indptr))), x.shape)
