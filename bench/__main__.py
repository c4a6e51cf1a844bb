"""Times pumice beside its peers, checks every result, and prints the ratio to the best peer.

Each module of this package that has a SUITES dictionary adds its suites.
"""

import argparse
import importlib
import pkgutil
import time
from pathlib import Path

import pumice

from . import harness
from .harness import TYPE_NAMES, Suite, run_case


def find_suites() -> dict[str, Suite]:
    suites: dict[str, Suite] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            suites |= getattr(importlib.import_module(f".{module.name}", __package__), "SUITES", {})
    return suites


def main() -> None:
    suites = find_suites()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__.splitlines()[0])
    parser.add_argument("suite", nargs="?", choices=suites, help="by default, all of them")
    parser.add_argument("shapes", nargs="*", help="N, NxBATCH or a Matrix Market file; by default, the suite's own")
    parser.add_argument("--types", default="dsz", help="letters from s, d, c and z")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if pumice.backends()[1:] else "cpu")
    parser.add_argument("--threads", type=int, default=0, help="CPU threads, for pumice and its peers")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for one thread of a busy host")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--kernels", action="store_true", help="also print the time in each GPU kernel")
    parser.add_argument("--tune", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()

    pumice.set_threads(options.threads)
    if options.cpu_time:
        harness.clock = time.process_time
    for backend in pumice.backends():
        print(f"# {backend.device}: {backend.name}, {backend.processors} processors; {backend.library}")
    tuning = {name: int(value) for name, value in (setting.split("=") for setting in options.tune)}
    is_right = True
    with pumice.tuning(**tuning):
        for name in [options.suite] if options.suite else suites:
            targets = suites[name].targets[options.device]
            for letter in options.types:
                for shape in options.shapes or targets:
                    case = suites[name].make_case(shape, TYPE_NAMES[letter], options.device)
                    label = f"{name:10} {letter} {Path(shape).name:>12}"
                    is_right &= run_case(label, case, targets.get(shape), not options.no_peers, options.kernels)
    raise SystemExit(not is_right)


if __name__ == "__main__":
    main()
