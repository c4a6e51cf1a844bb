"""A forward and a reverse pass through eig, in PyTorch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pumice

from .eig import residual
from .harness import Case, Contender, Suite, in_units, square_input

CHECKED_MEMBERS = 8
# PyTorch takes a GPU's matrices one at a time.
GPU_MEMBERS = 16


def both_passes(eig: Callable[[Any], Any], a: Any) -> Callable[[], Any]:
    """For the loss Σ Re w² / 2 + Σ i |v_ij|² / 2, which feels neither the order nor the phases."""
    import torch

    a = a.detach().requires_grad_()
    w, v = eig(a.detach())
    cotangents = w.conj().resolve_conj(), v * torch.arange(a.shape[-1], device=a.device)[:, None]
    return lambda: torch.autograd.grad(eig(a), a, cotangents)[0]


def gradient_error(a: Any, gradient: Any) -> float:
    """Against PyTorch's in double precision, over the squared condition of the eigenvectors."""
    import torch

    part = a[:CHECKED_MEMBERS].cpu()
    wide = part.to(torch.promote_types(a.dtype, torch.float64))
    expected = both_passes(torch.linalg.eig, wide)()
    condition = torch.linalg.cond(torch.linalg.eig(wide).eigenvectors)[:, None, None]
    return in_units((gradient[:CHECKED_MEMBERS].cpu() - expected) / condition**2, expected.to(a.dtype))


def on_all_cores(a: Any) -> Contender:
    import torch

    pool = ThreadPoolExecutor(pumice.get_threads(), initializer=partial(torch.set_num_threads, 1))
    runs = list(pool.map(partial(both_passes, torch.linalg.eig), a.cpu().chunk(pumice.get_threads())))
    return Contender(lambda: list(pool.map(lambda run: run(), runs)), lambda parts: gradient_error(a, torch.cat(parts)))


def as_graph(contender: Contender) -> Contender:
    """The same kernels, without the host's share."""
    import torch

    graph = torch.cuda.CUDAGraph()
    contender.run()
    with torch.cuda.graph(graph):
        result = contender.run()
    return Contender(lambda: graph.replay() or result, contender.error)


def on_one_thread(contender: Contender) -> Contender:
    """Without autograd's hand-over to its thread for the GPU."""
    import torch

    def run() -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return contender.run()

    return Contender(run, contender.error)


def peers_case(shape: str, type_name: str, device: str) -> Case:
    import torch

    a = torch.as_tensor(square_input(shape, type_name, device))
    ours = Contender(both_passes(pumice.eig, a), partial(gradient_error, a))
    peers = {"PyTorch CPU": on_all_cores(a)}
    if device == "cuda":
        part = a[:GPU_MEMBERS]
        peers["PyTorch GPU"] = Contender(both_passes(torch.linalg.eig, part), ours.error, len(part) / len(a))
    return Case(ours, peers)


def cost_case(launch: Callable[[Contender], Contender], shape: str, type_name: str, device: str) -> Case:
    a = __import__("torch").as_tensor(square_input(shape, type_name, device))
    both = Contender(both_passes(pumice.eig, a), partial(gradient_error, a))
    return Case(launch(both), {"forward": launch(Contender(lambda: pumice.eig(a), partial(residual, a)))})


def floor_case(shape: str, type_name: str, device: str) -> Case:
    """The cost of both passes if the reverse rule did nothing: it hands over a gradient that was found before."""
    import torch

    a = torch.as_tensor(square_input(shape, type_name, device))
    gradient = both_passes(pumice.eig, a)()

    class Idle(torch.autograd.Function):
        forward = staticmethod(lambda _, x: tuple(pumice.eig(x)))
        backward = staticmethod(lambda *_: gradient)

    both = Contender(both_passes(Idle.apply, a), partial(gradient_error, a))
    return Case(both, {"forward": Contender(lambda: pumice.eig(a), partial(residual, a))})


SHAPES = ["4x100000", "8x20000", "16x10000", "32x10000", "64x2000"]
HALF = dict.fromkeys(SHAPES, 0.5)
SUITES = {
    "gradient": Suite(peers_case, {"cuda": dict.fromkeys(SHAPES, 20), "cpu": {}}),
    "gradient-cost": Suite(partial(cost_case, lambda x: x), {"cuda": HALF, "cpu": {"4x20000": 0.5, "32x500": 0.5}}),
    "gradient-floor": Suite(floor_case, {"cuda": HALF, "cpu": {}}),
    "gradient-one-thread": Suite(partial(cost_case, on_one_thread), {"cuda": HALF, "cpu": {}}),
    "gradient-graph": Suite(partial(cost_case, as_graph), {"cuda": HALF, "cpu": {}}),
}
