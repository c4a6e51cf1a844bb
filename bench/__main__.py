"""Times pumice beside its peers, checks every result, and prints the ratio to the best peer.

Each module of this package that has a SUITES dictionary adds its suites.
"""

import importlib
import pkgutil
from pathlib import Path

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
    parser = harness.common_parser("python -m bench", __doc__.splitlines()[0])
    parser.add_argument("suite", nargs="?", choices=suites, help="by default, all of them")
    parser.add_argument("shapes", nargs="*", help="N, NxBATCH or a Matrix Market file; by default, the suite's own")
    parser.add_argument("--types", default="dsz", help="letters from s, d, c and z")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()

    is_right = True
    with harness.settings(options):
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
