"""Times every dense routine on random shapes, types, layouts and structures, and ranks the ratios to the best peer.

A problem is printed as ROUTINE:TYPE:ROWS,COLUMNS,SIDESxBATCH:STRUCTURE:LAYOUT, and may be given back as an argument.
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import harness
from .eigh import adjoint
from .harness import ERROR_BOUND, TYPE_NAMES, Contender, gaussian, kernel_times, measure
from .interfaces import c_call, shell_calls
from .routines import ROUTINES, Call
from .solve import module_of

MOST_ORDER, MOST_BATCH, MOST_ENTRIES = 10_000, 10**6, 10**8
# Just past the crossovers of src/core/tuning.c, and past powers of two.
EDGES = [5, 9, 13, 17, 21, 25, 29, 33, 35, 37, 39, 57, 65, 77, 97, 109, 129, 145, 185, 241, 257, 513, 1025, 2049, 4001]
STRUCTURES = ["gaussian"] * 4 + ["banded", "graded", "symmetric", "sparse", "positive"]
LAYOUTS = ["rows"] * 3 + ["columns", "strided", "host"]  # "host" is sent to the GPU and back
CHECKED_MEMBERS = 64
# A peer gets more and more of the batch until it takes this long, and its time is then scaled up.
ENOUGH_MILLISECONDS = 25


@dataclass
class Problem:
    routine: str
    letter: str
    rows: int
    columns: int
    sides: int
    batch: int
    structure: str = "gaussian"
    layout: str = "rows"

    def __str__(self) -> str:
        shape = f"{self.rows},{self.columns},{self.sides}x{self.batch}"
        return ":".join([self.routine, self.letter, shape, self.structure, self.layout])


def parse(text: str) -> Problem:
    routine, letter, shape, *rest = text.split(":")
    sizes, batch = (shape + "x1").split("x")[:2]
    rows, *more = map(int, sizes.split(","))
    columns, sides = [*more, *[rows, 1][len(more) :]]
    return Problem(routine, letter, rows, columns, sides, int(batch), *rest)


def draw(rng: random.Random, routine: str, types: str, work: float) -> Problem:
    """Sizes are uniform in their logarithms, as far as the peer's arithmetic stays below `work`."""

    def size(most: float) -> int:
        return int(math.exp(rng.uniform(0, math.log(max(most, 1) + 1))))

    inputs, room = ROUTINES[routine].inputs, work / ROUTINES[routine].cost
    most = min(MOST_ORDER, room ** (1 / 3))
    n = rng.choice([edge for edge in EDGES if edge <= most]) if rng.random() < 0.3 else size(most)
    sides = [n, n * (size(min(1000, room / n**3, MOST_ENTRIES / n**2)) if rng.random() < 0.6 else 1) + rng.randrange(3)]
    rows, columns = rng.sample(sides, 2) if "t" in inputs else (n, n)
    members = min(MOST_BATCH, room / (rows * columns * max(n, 16)), MOST_ENTRIES / (rows * columns))
    letter = rng.choice([t for t in types if inputs != "v" or t in "sd"] or "d")
    count, batch = rng.choice([1, size(n), n]) if "r" in inputs else 1, size(members) if rng.random() < 0.65 else 1
    return Problem(routine, letter, rows, columns, count, batch, rng.choice(STRUCTURES), rng.choice(LAYOUTS))


def structured(a: Any, structure: str) -> Any:
    """Each stays well enough conditioned to be solved."""
    xp, (m, n) = module_of(a), a.shape[-2:]
    i, j = (xp.arange(k, device=a.device, dtype=a.real.dtype) for k in (m, n))
    if structure == "banded":
        return a * (abs(i[:, None] - j) <= 2) + 3 * abs(a) * (i[:, None] == j)
    if structure == "graded":
        return a * 10 ** (-2 * j / n)
    if structure == "sparse":
        return a * (abs(a) > 2) + xp.asarray(i[:, None] == j, dtype=a.dtype)
    if structure == "symmetric" and m == n:
        return a + adjoint(a)
    return abs(a) + 0 * a if structure == "positive" else a


def make_input(problem: Problem, kind: str, place: int, device: str) -> Any:
    shape = problem.rows, problem.sides if kind == "r" else problem.columns
    a = gaussian(TYPE_NAMES[problem.letter], device, problem.batch + place, *shape)[place:]
    a = a if kind == "r" else structured(a, problem.structure)
    xp = module_of(a)
    if kind in "hd":
        a = a + adjoint(a)
    if kind in "dl":
        xp.einsum("bii->bi", a)[...] = abs(a).sum(-1) + 1
    if kind in "lv":
        a = xp.tril(a) if kind == "l" else a.reshape(problem.batch, -1)
    if problem.layout == "columns":
        return xp.asarray(a.mT.reshape(-1), copy=True).reshape(a.mT.shape).mT
    return xp.stack([a, a], -1)[..., 0] if problem.layout == "strided" else a


def by_way_of_the_gpu(peer: Call, *inputs: Any) -> Any:
    def on_host(x: Any) -> Any:
        return [on_host(part) for part in x] if isinstance(x, tuple | list) else x.cpu()

    return on_host(peer(*(x.cuda() for x in inputs)))


def last_members(result: Any, like: Any) -> Any:
    if hasattr(result, "triangles"):
        return type(result)(*(last_members(x, like) if hasattr(x, "shape") else x for x in result))
    if isinstance(result, tuple):
        return tuple(last_members(x, like) for x in result)
    part = result[-CHECKED_MEMBERS:]
    return part if isinstance(like, np.ndarray) else part.to(like.device)


def peer_milliseconds(peer: Call, inputs: list[Any], to_beat: float) -> float:
    """Infinite if it fails. One that overwrites its input would be timed on its own results, so it gets copies."""
    batch, members, copy = len(inputs[0]), 1, partial(module_of(inputs[0]).asarray, copy=True)
    first, given = copy(inputs[0][0]), peer
    while True:
        try:
            taken, _ = measure(Contender(partial(peer, *(x[:members] for x in inputs)), lambda _: 0), members == 1)
        except (RuntimeError, np.linalg.LinAlgError):
            return math.inf
        if (inputs[0][0] != first).any():
            inputs[0][0], peer = first, lambda a, *rest: given(copy(a), *rest)
        elif members == batch or taken > min(ENOUGH_MILLISECONDS, to_beat):
            return taken * batch / members
        else:
            members = min(batch, members * 16)


def time_in_the_shell(problem: Problem, inputs: list[Any]) -> tuple[float, float, str]:
    with TemporaryDirectory() as folder:
        ours, peer = (
            measure(Contender(run, lambda _: 0))[0] for run in shell_calls(problem.routine, inputs, Path(folder))
        )
    return ours, peer, "a script"


def run(problem: Problem, options: argparse.Namespace) -> tuple[float, bool, str]:
    """The ratio, whether our result is right, and a line that tells both."""
    routine, device = ROUTINES[problem.routine], options.device
    inputs = [make_input(problem, kind, place, device) for place, kind in enumerate(routine.inputs)]
    checked = [x[-CHECKED_MEMBERS:] for x in inputs]
    ours, peers = routine.ours, routine.on_host if device == "cpu" else routine.on_gpu
    if problem.layout == "host" and device != "cpu":
        inputs, ours = [x.cpu() for x in inputs], partial(ours, device=device)
        peers = {name: partial(by_way_of_the_gpu, peer) for name, peer in peers.items()}
    try:
        call = c_call(partial(ours, *inputs)) if options.through == "c" else partial(ours, *inputs)
        taken, error = measure(Contender(call, lambda found: routine.error(*checked, last_members(found, checked[0]))))
        best, best_name = math.inf, "no peer"
        if options.through == "shell":
            (taken, best, best_name), peers = time_in_the_shell(problem, inputs), {}
    except (RuntimeError, ValueError, CalledProcessError) as failure:
        return 0, False, f"{0:7.2f}  {problem}  FAILED: {getattr(failure, 'stderr', failure)}"
    for name, peer in peers.items():
        best, best_name = min((best, best_name), (peer_milliseconds(peer, inputs, best), name))
    is_right = error <= ERROR_BOUND
    line = f"{best / taken:7.2f}  {problem!s:58} {taken:9.4g} ms | {best_name} {best:.4g} ms"
    line += "" if is_right else f"  WRONG: error {error:.3g}"
    return best / taken, is_right, line + (f"\n    {kernel_times(call)}" if options.kernels else "")


def problems(options: argparse.Namespace) -> Iterator[Problem]:
    if options.problems:
        yield from map(parse, options.problems)
        return
    rng, end = random.Random(options.seed), time.monotonic() + options.seconds
    names = [name for name in options.routines.split(",") if options.device == "cpu" or ROUTINES[name].on_gpu]
    while time.monotonic() < end:
        yield from (draw(rng, name, options.types, options.work) for name in names)


def main() -> None:
    parser = harness.common_parser("python -m bench.sweep", __doc__)
    parser.add_argument("problems", nargs="*", help="by default, random ones")
    parser.add_argument("--routines", default=",".join(ROUTINES))
    parser.add_argument("--types", default="sdcz")
    parser.add_argument("--through", choices=["python", "c", "shell"], default="python")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60, help="after which no new round of the routines begins")
    parser.add_argument("--work", type=float, default=0, help="the most operations in a problem")
    options = parser.parse_args()
    options.work = options.work or (2e9 if options.device == "cpu" else 2e12)
    harness.SECONDS_PER_CONTENDER = 0.005
    results = []
    with harness.settings(options):
        for problem in problems(options):
            results.append((*run(problem, options), problem.routine))
            print(results[-1][2], flush=True)
    if not options.problems:
        print("# The worst", *(line for _, _, line, _ in sorted(results)[:20]), sep="\n")
        print("# For each routine: problems, those below 0.95, and the least and median ratios")
        for name in dict.fromkeys(result[3] for result in results):
            ratios = [ratio for ratio, _, _, routine in results if routine == name]
            losses = sum(ratio < 0.95 for ratio in ratios)
            print(f"{name:14} {len(ratios):4} {losses:4} {min(ratios):7.2f} {statistics.median(ratios):7.2f}")
    raise SystemExit(not all(result[1] for result in results))


if __name__ == "__main__":
    main()
