"""Times libpumice_lapack beside the system's LAPACK, transfers included. With no shapes, it finds the crossovers."""

import argparse
import ctypes
import os
import time
from typing import Any

import numpy as np

import pumice

from .harness import TYPE_NAMES
from .lapack_calls import ARGUMENTS, DROP_IN, invoke, prepare, symbol, system_routine

ORDERS = [48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072]
MARGIN = 1.1  # by which the GPU must win, at two orders in a row
MOST_REPEATS, SECONDS_OF_REPEATS = 3, 0.02
WARMED_ENTRIES = 1 << 20  # above this a peer is too slow to run twice
VALUES_ONLY = dict.fromkeys(["jobz", "jobu", "jobvt", "jobvr"], "N")


def make_problem(driver: str, m: int, n: int, dtype: np.dtype) -> dict[str, Any]:
    """Gaussian, with one right-hand side; the x forms are asked for the lowest tenth."""
    parts = np.random.default_rng(0).standard_normal((n, m * (2 if dtype.kind == "c" else 1)), np.finfo(dtype).dtype)
    a = parts.view(dtype).T
    b = a[:, :1] + 1 if driver == "gesv" else a.T + 4 * n**0.5 * np.eye(n, dtype=dtype) if "gv" in driver else None
    return {"a": a, "b": b} | ({"range": "I", "iu": n // 10} if driver.endswith("x") else {})


def timed(function: Any, driver: str, problem: dict[str, Any], least_repeats: int) -> tuple[float, Any]:
    """The best time in milliseconds, and numbers on which all libraries must agree."""
    call, times = prepare(function, driver, **problem), list[float]()
    while len(times) < least_repeats or (len(times) < MOST_REPEATS and sum(times) < SECONDS_OF_REPEATS):
        for name in "ab" if problem["b"] is not None else "a":
            vars(call)[name][...] = problem[name]
        start = time.perf_counter()
        invoke(function, driver, call)
        times.append(time.perf_counter() - start)
    assert call.info == 0
    if driver == "gesv":
        return 1e3 * min(times), problem["a"] @ call.b
    return 1e3 * min(times), np.sort(abs(call.w[: call.iu].real))


def compare(libraries: list[Any], driver: str, problem: dict[str, Any]) -> tuple[float, list[float]]:
    """Our time, then that of the system's LAPACK and of each other library that has the routine."""
    name = symbol(driver, problem["a"].dtype)
    ours, *others = (getattr(library, name + "_") for library in libraries if hasattr(library, name + "_"))
    our_time, result = timed(ours, driver, problem, 2)
    repeats = 2 if problem["a"].size <= WARMED_ENTRIES else 1
    peers = [timed(function, driver, problem, repeats) for function in [system_routine(name), *others]]
    assert abs(result - peers[0][1]).max() <= 100 * np.finfo(result.dtype).eps ** 0.5 * abs(result).max(), name
    return our_time, [ms for ms, _ in peers]


def find_crossover(libraries: list[Any], driver: str, dtype: np.dtype, jobs: dict[str, str]) -> str:
    ratios: dict[int, float] = {}
    for n in ORDERS:
        ours, peers = compare(libraries, driver, make_problem(driver, n, n, dtype) | jobs)
        ratios[n] = min(peers) / ours
        if len(ratios) > 1 and min(list(ratios.values())[-2:]) > MARGIN:
            break
    return f"from {list(ratios)[-2]:4}  " + " ".join(f"{n}: {ratio:.2f}" for n, ratio in ratios.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.lapack", description=__doc__)
    parser.add_argument("shapes", nargs="*", help="N or M,N")
    parser.add_argument("--drivers", default=",".join(ARGUMENTS), help="by their real names, with commas between")
    parser.add_argument("--types", default="sdcz", help="letters from s, d, c and z")
    parser.add_argument("--peer", action="append", default=[], help="the path of one more LAPACK")
    options = parser.parse_args()

    os.environ["PUMICE_LAPACK_MIN_N"] = "0"
    os.environ.setdefault("PUMICE_LAPACK_DEVICE", "cuda")
    libraries = [ctypes.CDLL(path) for path in [DROP_IN, *options.peer]]
    for backend in pumice.backends():
        print(f"# {backend.device}: {backend.name}, {backend.processors} processors; {backend.library}")
    for path, library in zip(options.peer, libraries[1:], strict=True):
        print(f"# {path} has", *(driver for driver in ARGUMENTS if hasattr(library, f"d{driver}_")))
    for driver in options.drivers.split(","):
        for dtype in (np.dtype(TYPE_NAMES[letter]) for letter in options.types):
            label = f"{symbol(driver, dtype):7}"
            for shape in options.shapes:
                m, n = map(int, (shape.split(",") * 2)[:2])
                ours, peers = compare(libraries, driver, make_problem(driver, m, n, dtype))
                times = " ".join(f"{ms:.4g}" for ms in peers)
                print(
                    f"{label} {shape:>10}  pumice {ours:8.4g} ms  ratio {min(peers) / ours:6.2f} | {times}", flush=True
                )
            for jobs in [] if options.shapes else [{}] if driver == "gesv" else [{}, VALUES_ONLY]:
                print(
                    label, "values " if jobs else "vectors", find_crossover(libraries, driver, dtype, jobs), flush=True
                )


if __name__ == "__main__":
    main()
