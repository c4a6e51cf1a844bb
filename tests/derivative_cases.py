"""Every differentiable call, written for any framework, and its derivative by finite differences in NumPy."""

from typing import NamedTuple

import numpy as np

import pumice
from families import adjoint
from systems import gaussian

STEP = 1e-6


class Case(NamedTuple):
    function: object  # of the arrays and the keywords of a routine; gives an array or several
    inputs: str  # a word for each: g, h (Hermitian) or p (positive definite), and its rows and columns


def with_projectors(u, s, vh):
    """The further vectors of a full basis are a cluster, so only their projector has a derivative."""
    k = s.shape[-1]
    return u[..., :k], s, vh[..., :k, :], *(x @ adjoint(x) for x in (u[..., k:], adjoint(vh)[..., k:]) if x.shape[-1])


CASES = {
    "eig": Case(lambda a, **o: pumice.eig(a, sort="real", **o), "g44"),
    "eig left": Case(lambda a, **o: pumice.eig(a, left=True, sort="real", **o), "g33"),
    "eig pencil": Case(lambda a, b, **o: pumice.eig(a, b, left=True, sort="real", **o), "g33 p33"),
    "eigvals": Case(lambda a, **o: pumice.eigvals(a, sort="real", **o), "g55"),
    "eigh": Case(lambda a, **o: pumice.eigh(a, **o), "h44"),
    "eigh upper": Case(lambda a, **o: pumice.eigh(a, lower=False, subset_by_index=(1, 2), **o), "h44"),
    "eigh type 1": Case(lambda a, b, **o: pumice.eigh(a, b, **o), "h33 p33"),
    "eigh type 2": Case(lambda a, b, **o: pumice.eigh(a, b, type=2, **o), "h33 p33"),
    "eigh type 3": Case(lambda a, b, **o: pumice.eigh(a, b, type=3, lower=False, **o), "h33 p33"),
    "eigh factor": Case(lambda a, b, **o: pumice.eigh(a, b, b_is_cholesky=True, **o), "h33 p33"),
    "eigh interval": Case(lambda a, **o: [x[..., :1] for x in pumice.eigh(a, subset_by_value=(0, 99), **o)], "h44"),
    "eigvalsh": Case(lambda a, b, **o: pumice.eigvalsh(a, b, subset_by_index=(0, 1), **o), "h44 p44"),
    "svd": Case(lambda a, **o: pumice.svd(a, **o), "g33"),
    "svd tall": Case(lambda a, **o: with_projectors(*pumice.svd(a, **o)), "g53"),
    "svd wide": Case(lambda a, **o: pumice.svd(a, False, **o), "g24"),
    "svd one side": Case(lambda a, **o: pumice.svd(a, False, compute="u", **o).U, "g43"),
    "svdvals": Case(lambda a, **o: pumice.svdvals(a, **o), "g34"),
    "pinv": Case(lambda a, **o: pumice.pinv(a, **o), "g34"),
    "pinv cutoff": Case(lambda a, **o: pumice.pinv(a, 0.7, **o), "g43"),
    "lstsq": Case(lambda a, b, **o: [pumice.lstsq(a, b, **o)[k] for k in (0, 1, 3)], "g53 g52"),
    "solve": Case(lambda a, b, **o: pumice.solve(a, b, **o), "g44 g42"),
    "solve transposed": Case(lambda a, b, **o: [pumice.solve(a, b, trans=form, **o) for form in "TC"], "g33 g31"),
    "solve definite": Case(lambda a, b, **o: pumice.solve(a, b, assume_a="pos", **o), "p33 g32"),
    "lu_solve": Case(lambda a, b, **o: pumice.lu_solve(pumice.lu_factor(a, **o), b, **o), "g33 g32"),
    "cholesky": Case(lambda a, **o: [pumice.cholesky(a, upper=upper, **o) for upper in (False, True)], "p44"),
    "inv": Case(lambda a, **o: pumice.inv(a, **o), "g44"),
    "tri_inv": Case(lambda a, **o: [pumice.tri_inv(a, lower=u, unit_diagonal=u, **o) for u in (False, True)], "p33"),
    "slogdet": Case(lambda a, **o: pumice.slogdet(a, **o), "g44"),
    "qr": Case(lambda a, **o: pumice.qr(a, **o), "g43"),
    "qr wide": Case(lambda a, **o: pumice.qr(a, **o), "g24"),
    "matmul": Case(lambda a, b, **o: pumice.matmul(a, b, alpha=-2, conj_a=True, **o), "g34 g42"),
    "funm": Case(lambda a, **o: pumice.funm(a, lambda w: 1 / (9 + w), **o), "g33"),
    "funm hermitian": Case(lambda a, **o: pumice.funm(a, lambda w: w * w * w, hermitian=True, **o), "h33"),
}


def inputs_of(case, dtype, batch=(2,)):
    random, arrays = np.random.default_rng(5), []
    for kind, rows, columns in case.inputs.split():
        a = gaussian(dtype, *batch, int(rows), int(columns), seed=random)
        arrays.append({"g": a, "h": a + adjoint(a), "p": a @ adjoint(a) / 4}[kind] if rows == columns else a)
        arrays[-1] += np.eye(*a.shape[-2:], dtype=dtype) * (kind == "p")
    return arrays


def directions_like(arrays):
    """They are not Hermitian, so the half that a routine reads matters."""
    random = np.random.default_rng(6)
    return [gaussian(a.dtype, *a.shape, seed=random) for a in arrays]


def results_of(case, *arrays, **options):
    results = case.function(*arrays, **options)
    return list(results) if isinstance(results, tuple | list) else [results]


def loss_of(case, beside, **options):
    """A real function of the arrays that feels every result. `beside` brings a NumPy array into the framework."""

    def loss(*arrays):
        random, total = np.random.default_rng(7), 0
        for y in results_of(case, *arrays, **options):
            name = str(y.dtype).split(".")[-1].lower()
            total = total + (abs(y - beside(gaussian(name, *y.shape, seed=random))) ** 2).sum()
        return total

    return loss


def difference(function, arrays, directions):
    """The derivative of a function that gives a list of arrays."""
    ahead, behind = (function(*(a + h * d for a, d in zip(arrays, directions, strict=True))) for h in (STEP, -STEP))
    return [(np.asarray(x) - np.asarray(y)) / (2 * STEP) for x, y in zip(ahead, behind, strict=True)]


def assert_close(found, expected, tolerance=1e-6):
    scale = max(1, *(np.abs(x).max(initial=0) for x in expected))
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(x), y, rtol=0, atol=tolerance * scale, equal_nan=False)


def assert_gradient(case, arrays, gradients):
    """In the convention dloss = Re Σ conj(g) da, for each input by itself."""
    loss, directions = loss_of(case, np.asarray), directions_like(arrays)
    for k, gradient in enumerate(gradients):
        alone = [d * (place == k) for place, d in enumerate(directions)]
        assert_close([np.vdot(gradient, directions[k]).real], difference(lambda *x: [loss(*x)], arrays, alone))
