"""Times the headline cases, and draws the README's chart of their speed-ups."""

import math
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import pumice

from . import harness
from .__main__ import find_suites


class Headline(NamedTuple):
    suite: str
    shape: str
    routine: str
    problem: str
    peers: dict[str, str]  # those of the suite that are timed, and what the chart calls them


class Row(NamedTuple):
    routine: str
    problem: str
    peer: str
    ratio: float


def from_cusolver(*names: str) -> dict[str, str]:
    return {name: f"cuSOLVER {name}" for name in names}


EIG_PEERS = {"MKL": "MKL on all host cores", "cuSOLVER": "cuSOLVER Xgeev"}
GRADIENT_PEERS = {"PyTorch CPU": "PyTorch on all host cores", "PyTorch GPU": "PyTorch"}
BATCHED_EIGH = from_cusolver("XsyevBatched", "syevjBatched")
NUMPY, SCIPY, PYTORCH = ({name: name} for name in ("NumPy", "SciPy", "PyTorch"))
HEADLINES = {
    "cuda": [
        Headline("eig", "32x10000", "eig", "10,000 of 32 × 32", EIG_PEERS),
        Headline("eig", "256x256", "eig", "256 of 256 × 256", EIG_PEERS),
        Headline("eig", "4096", "eig", "one of 4096 × 4096", EIG_PEERS),
        Headline("gradient", "16x10000", "eig", "with gradient, 10,000 of 16 × 16", GRADIENT_PEERS),
        Headline("eigh-batch", "32x10000", "eigh", "10,000 of 32 × 32", BATCHED_EIGH),
        Headline("eigh", "8192", "eigh", "one of 8192 × 8192", from_cusolver("syevd")),
        Headline("svd-batch", "16x10000", "svd", "10,000 of 16 × 16", from_cusolver("gesvdjBatched")),
        Headline("svd", "4096", "svd", "one of 4096 × 4096", from_cusolver("gesvdp")),
        Headline("solve-many", "32x10000", "solve", "10,000 of 32 × 32", PYTORCH),
        Headline("solve", "16384", "solve", "one of 16,384 × 16,384", PYTORCH),
        Headline("lanczos", "grid128", "logdet", "a step for one probe, 128³ grid", {"cuSPARSE": "a cuSPARSE product"}),
        Headline("ilu", "layers512", "cg", "with its preconditioner, 512² grid", {"ILU(0)": "cuSPARSE ILU(0)"}),
        Headline("eigsh", "64x32", "eigsh", "32 pairs, 64³ grid", {"CuPy's eigsh": "CuPy eigsh"}),
    ],
    "cpu": [
        Headline("eig", "16x2000", "eig", "2,000 of 16 × 16", NUMPY),
        Headline("eig", "400", "eig", "one of 400 × 400", NUMPY),
        Headline("eigh", "16x2000", "eigh", "2,000 of 16 × 16", NUMPY),
        Headline("svd", "16x2000", "svd", "2,000 of 16 × 16", NUMPY),
        Headline("solve-many", "3x100000", "solve", "100,000 of 3 × 3", NUMPY),
        Headline("eigsh", "20x16", "eigsh", "16 pairs, 20³ grid", SCIPY),
    ],
}

WIDTH, ROW_HEIGHT, TOP, BOTTOM = 860, 24, 56, 28
ROUTINE_X, PROBLEM_X, BARS_LEFT, BARS_RIGHT, PEER_X = 12, 68, 325, 600, 660
# The chart has its own ground, so it is readable even where the page's theme is not the system's.
STYLE = """
svg { font: 13px system-ui, sans-serif }
.ground { fill: #ffffff } text { fill: #1f2328 } .faint { fill: #59636e }
path { stroke: #d1d9e0 } .bar { fill: #2f6fde }
@media (prefers-color-scheme: dark) {
  .ground { fill: #0d1117 } text { fill: #f0f6fc } .faint { fill: #9198a1 }
  path { stroke: #3d444d } .bar { fill: #58a6ff }
}
"""


def measure_row(headline: Headline, case: harness.Case) -> Row:
    """Against the fastest peer whose result is right."""
    ours, error = harness.measure(case.ours)
    peers = [
        (*harness.measure(case.peers[name]), label) for name, label in headline.peers.items() if name in case.peers
    ]
    right = [(ms, label) for ms, peer_error, label in peers if peer_error <= harness.ERROR_BOUND]
    if not (error <= harness.ERROR_BOUND and right):
        raise SystemExit(f"{headline.suite} {headline.shape}: our result is wrong, or no peer's is right")
    theirs, peer = min(right)
    print(f"{headline.suite:10} {headline.shape:>10}  pumice {ours:9.4g} ms | {peer} {theirs:.4g} ms", flush=True)
    return Row(headline.routine, headline.problem, peer, theirs / ours)


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def draw(title: str, rows: list[Row]) -> str:
    """Bars start at 1 on a logarithmic axis, so a loss points to the left."""
    least, most = min(1, *(row.ratio for row in rows)), max(2, *(row.ratio for row in rows))
    bottom, faint, bold = TOP + ROW_HEIGHT * len(rows), 'class="faint"', 'font-weight="600"'

    def place(ratio: float) -> float:
        return BARS_LEFT + (BARS_RIGHT - BARS_LEFT) * math.log(ratio / least) / math.log(most / least)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {bottom + BOTTOM}" role="img">',
        f"<title>{escape(title)}</title><style>{STYLE}</style>",
        f'<rect class="ground" width="{WIDTH}" height="{bottom + BOTTOM}" rx="6"/>',
        text(ROUTINE_X, 24, title, f'{bold} font-size="15"'),
        text(PEER_X, TOP - 6, "against", faint),
    ]
    for tick in (digit * 10.0**power for power in range(-2, 4) for digit in (1, 2, 5)):
        if least <= tick <= most:
            parts.append(f'<path d="M{place(tick):.1f} {TOP}V{bottom}"/>')
            parts.append(text(place(tick), bottom + 16, f"{tick:g}×", f'{faint} text-anchor="middle"'))
    for number, row in enumerate(rows):
        y, (left, right) = TOP + ROW_HEIGHT * number + 17, sorted([place(1), place(row.ratio)])
        parts += [
            text(ROUTINE_X, y, row.routine, bold),
            text(PROBLEM_X, y, row.problem),
            f'<rect class="bar" x="{left:.1f}" y="{y - 12}" width="{right - left:.1f}" height="15"/>',
            text(right + 5, y, f"{row.ratio:.{1 if row.ratio < 10 else 0}f}×", bold),
            text(PEER_X, y, row.peer, faint),
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = harness.common_parser("python -m bench.chart", __doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parents[1] / "docs" / "speed.svg")
    options, suites = parser.parse_args(), find_suites()
    with harness.settings(options):
        rows = [
            measure_row(headline, suites[headline.suite].make_case(headline.shape, "float64", options.device))
            for headline in HEADLINES[options.device]
        ]
    host, *cards = pumice.backends()
    machine = f"one {cards[0].name}, with {host.processors} host cores" if options.device == "cuda" else host.name
    options.output.write_text(draw(f"Speed-up in float64 on {machine}", rows), encoding="utf-8")


if __name__ == "__main__":
    main()
