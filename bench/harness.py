"""Inputs, clocks and the line that is printed for each case."""

import argparse
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import pumice

TYPE_NAMES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
SECONDS_PER_CONTENDER = 0.25
FEWEST_REPEATS, MOST_REPEATS = 5, 200
LONG_SECONDS = 0.1  # which fewer repeats may take
ERROR_BOUND = 20  # times n eps
# The threads of one contender's BLAS spin for about this long, on the cores that the next one needs.
SPINNING_SECONDS = 0.15
pause = 0.0
clock: Callable[[], float] = time.perf_counter


@dataclass
class Contender:
    run: Callable[[], Any]
    error: Callable[[Any], float]  # of run's result, in units of n eps
    share: float = 1  # a slow peer does this part of the batch, and its time is scaled up
    warm_up: Callable[[], Any] | None = None  # if cheaper than a run
    workspace: int = 0  # once measured: the most bytes that it took from PyTorch's GPU allocator, beyond its results


@dataclass
class Case:
    ours: Contender
    peers: dict[str, Contender]


@dataclass
class Suite:
    make_case: Callable[[str, str, str], Case]  # from a shape, a type name and a device
    targets: dict[str, dict[str, float]]  # for each device, the ratio wanted at each shape


def common_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if pumice.backends()[1:] else "cpu")
    parser.add_argument("--threads", type=int, default=0, help="CPU threads, for pumice and its peers")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for one thread of a busy host")
    parser.add_argument("--kernels", action="store_true", help="also print the time in each GPU kernel")
    parser.add_argument("--tune", action="append", default=[], metavar="NAME=VALUE")
    return parser


def cpu_time() -> float:
    """Of this process and the programs that it has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@contextmanager
def settings(options: argparse.Namespace) -> Iterator[None]:
    """Applies the common options, and prints what the times are of."""
    global clock, pause
    clock = cpu_time if options.cpu_time else time.perf_counter
    pumice.set_threads(options.threads)
    pause = SPINNING_SECONDS if options.device == "cpu" and pumice.get_threads() > 1 else 0
    for backend in pumice.backends():
        print(f"# {backend.device}: {backend.name}, {backend.processors} processors; {backend.library}")
    tuning = {name: int(value) for name, value in (setting.split("=") for setting in options.tune)}
    with pumice.tuning(**tuning), threadpool_limits(options.threads or None, "blas"):
        yield


def gaussian(type_name: str, device: str, *shape: int) -> Any:
    """Made where it is used, since the largest take minutes on the host."""
    if device == "cpu":
        parts = np.random.default_rng(shape).standard_normal((*shape[:-1], shape[-1] * (1 + ("complex" in type_name))))
        return parts.astype(np.finfo(type_name).dtype).view(type_name)
    torch = __import__("torch")
    torch.manual_seed(shape[-1])
    parts = torch.randn(shape, dtype=getattr(torch, type_name), device="cuda")
    return parts.mul_(2**0.5) if parts.is_complex() else parts  # each part has unit variance


def square_input(shape: str, type_name: str, device: str) -> Any:
    """A batch of Gaussian matrices or the matrix in a file: a NumPy array for the CPU, a tensor for the GPU."""
    if not Path(shape).is_file():
        n, batch = map(int, (shape + "x1").split("x")[:2])
        return gaussian(type_name, device, batch, n, n)
    import scipy.io

    a = scipy.io.mmread(shape, spmatrix=False).toarray()[None]
    a = a.astype(np.result_type(type_name, np.complex64) if np.iscomplexobj(a) else type_name)
    return a if device == "cpu" else __import__("torch").from_numpy(a).cuda()


def widened(*arrays: Any) -> tuple[Any, ...]:
    """The module of the first array, then all of them in complex128 in its framework and on its device."""
    if isinstance(arrays[0], np.ndarray):
        return np, *(np.asarray(x).astype(np.complex128) for x in arrays)
    torch = sys.modules["torch"]
    return torch, *(torch.as_tensor(x).to(arrays[0].device, torch.complex128) for x in arrays)


def in_units(error: Any, a: Any) -> float:
    """The largest ‖error‖ / ‖a‖ in the batch, over n eps."""
    module, error, wide = widened(error, a)
    eps = np.finfo(str(a.dtype).removeprefix("torch.")).eps
    return float((module.linalg.matrix_norm(error) / module.linalg.matrix_norm(wide)).max()) / (
        a.shape[-1] * float(eps)
    )


def host_lapack(routine: str, a: Any, error: Callable[[Any, Any], float], most: int | None = None) -> Contender:
    """LAPACK with up to `most` members spread over the threads: MKL through PyTorch if that is there, else NumPy's."""
    threads, part = pumice.get_threads(), a[:most]
    host = part if isinstance(part, np.ndarray) else part.cpu().numpy()
    pieces = np.array_split(host, min(threads, len(host)))
    torch = __import__("torch") if find_spec("torch") and not isinstance(a, np.ndarray) else None
    pool = ThreadPoolExecutor(len(pieces))

    def solve(piece: Any) -> Any:
        if not torch:
            return getattr(np.linalg, routine)(piece)
        torch.set_num_threads(threads // len(pieces))
        return getattr(torch.linalg, routine)(torch.from_numpy(piece))

    def run() -> list[Any]:
        is_spread = len(pieces) > 1
        with threadpool_limits(threads // len(pieces)) if not torch and host.shape[-1] > 64 else nullcontext():
            return list(pool.map(solve, pieces)) if is_spread else [solve(host)]

    def joined_error(results: list[Any]) -> float:
        if isinstance(results[0], tuple):
            return error(part, [np.concatenate(x) for x in zip(*results, strict=True)])
        return error(part, np.concatenate(results))

    return Contender(run, joined_error, len(part) / len(a), lambda: list(pool.map(solve, [host[:1, :8, :8]] * threads)))


def _gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    wait = gpu.synchronize if (gpu := _gpu()) else lambda: None
    wait()
    start = clock()
    result = run()
    wait()
    return clock() - start, result


def measure(contender: Contender, pauses: bool = True) -> tuple[float, float]:
    """The median time in milliseconds after a warm-up, and the error."""
    time.sleep(pause * pauses)
    (contender.warm_up or contender.run)()
    times: list[float] = []
    gpu = _gpu()
    if gpu:
        gpu.reset_peak_memory_stats()
    while (
        sum(times) < (SECONDS_PER_CONTENDER if len(times) >= FEWEST_REPEATS else LONG_SECONDS)
        and len(times) < MOST_REPEATS
    ):
        result = None  # so that its memory is reused
        seconds, result = _timed(contender.run)
        times.append(seconds)
    if gpu:
        contender.workspace = gpu.max_memory_allocated() - gpu.memory_allocated()
    return 1e3 * statistics.median(times) / contender.share, contender.error(result)


def kernel_times(run: Callable[[], Any]) -> str:
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        _timed(run)
    events = sorted((e for e in profiler.key_averages() if e.device_time_total > 0), key=lambda e: -e.device_time_total)
    names = [re.sub(r"^void |\(\w+\)|\(anonymous namespace\)::", "", e.key)[:40] for e in events]
    return "; ".join(
        f"{n} {e.count}x {e.device_time_total / 1e3:.3f}" for n, e in zip(names[:12], events, strict=False)
    )


def run_case(label: str, case: Case, target: float | None, with_peers: bool, with_kernels: bool) -> bool:
    """Prints one line, and tells whether our result was right. A peer whose result is wrong does not count."""
    ours, error = measure(case.ours)
    line = f"{label}  pumice {ours:9.4g} ms  error {error:4.2f}{'' if error <= ERROR_BOUND else ' WRONG'}"
    line += f"  workspace {case.ours.workspace / 2**20:.4g} MiB" if case.ours.workspace else ""
    peers = {name: measure(peer) for name, peer in case.peers.items() if with_peers}
    if right := [ms for ms, peer_error in peers.values() if peer_error <= ERROR_BOUND]:
        ratio = min(right) / ours
        line += f"  ratio {ratio:7.2f}" + (f" {'meets' if ratio >= target else 'MISSES'} {target:g}" if target else "")
    for name, (ms, peer_error) in peers.items():
        line += f" | {name} {ms:.4g}{'*' if case.peers[name].share < 1 else ''} ms, error {peer_error:.2f}"
    print(line + (f"\n    {kernel_times(case.ours.run)}" if with_kernels else ""), flush=True)
    return error <= ERROR_BOUND
