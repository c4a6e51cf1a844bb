"""LAPACK's own test programs, from Debian's liblapack-test, with every size sent through libpumice_lapack."""

import os
import re
import subprocess
from collections import Counter
from glob import glob
from pathlib import Path

import pytest

from support import BUILD, is_slow, preloading

FOLDERS = glob(os.environ.get("PUMICE_TEST_LAPACK", "/usr/lib/*/lapack") + "/xeigtstd")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDERS, reason="needs liblapack-test")]

# The program, its input file, and the drivers that it must reach; ? is the letter of the type.
SUITES = {
    "geev": ("xeigtst?", "?ed.in", "geev"),
    "syev": ("xeigtst?", "sep.in", "syev syevd syevx"),
    "sygv": ("xeigtst?", "?sg.in", "sygv sygvd sygvx"),
    "gesvd": ("xeigtst?", "svd.in", "gesvd gesdd"),
    "gesv": ("xlintst?", "?test.in", "gesv"),
}
# Where LAPACK's own sizes would take the emulated GPU too long.
EMULATED_ORDERS = {"syev": [1, 2, 5], "sygv": [1, 2, 5], "gesvd": [1, 3, 10, 16]}
# What the system's LAPACK may be left with, besides queries. The programs check the `info` of singular matrices.
HANDED_OVER = "a query, or no workspace|empty|re-entrant|a length is too small|matrix 0 failed: the matrix is singular"


def driver_input(suite, letter, text):
    """LAPACK's input, less the parts that never call our drivers."""
    if suite == "geev":
        return re.search(rf"^{letter.upper()}EV .*?^{letter.upper()}EV \d+.*?\n", text, re.M | re.S)[0]
    if suite != "sygv":  # whose drivers count as routines
        text = re.sub(r"^T( +Put T to test the LAPACK routines)", r"F\1", text, flags=re.M)
    return text[: text.index("\n", text.index(f"{letter.upper()}GE ")) + 1] if suite == "gesv" else text


def with_orders(text, orders):
    """The input with other sizes, and one setting of LAPACK's block sizes."""
    lines = text.splitlines()
    has_two_lists = "Values of M" in lines[2]
    lines[1], lines[2] = str(len(orders)), " ".join(map(str, orders))
    if text.startswith("SVD"):  # pairs, both tall and wide
        lines[3] = " ".join(map(str, orders[:1] + orders[:0:-1]))
    elif has_two_lists:
        lines[3:5] = lines[1:3]
    text = "\n".join(lines) + "\n"
    return re.sub(r"^\d+( +Number of (values of NB|parameter values))", r"1\1", text, flags=re.M)


def run_suite(suite, letter, device, orders=None):
    folder = Path(FOLDERS[0]).parent
    program, file, drivers = (part.replace("?", letter) for part in SUITES[suite])
    text = driver_input(suite, letter, (folder / file).read_text())
    settings = {"PUMICE_LAPACK_DEVICE": device, "PUMICE_LAPACK_MIN_N": "0", "PUMICE_LAPACK_VERBOSE": "1"}
    # The programs expect the reference LAPACK, which lies beside them.
    settings |= {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [folder / program],
        input=with_orders(text, orders) if orders else text,
        env=preloading(BUILD / "libpumice_lapack.so.0") | settings,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert not re.search(r"fail|\*\*\*|INFO *=", done.stdout), done.stdout[-6000:]
    assert re.search(r"passed the threshold +\( *[1-9]\d* tests run", done.stdout), done.stdout
    assert suite == "sygv" or "passed the tests of the error exits" in done.stdout  # it has none

    calls = Counter(re.findall(r"^pumice_lapack: .(\w+)_ -?\d+ x -?\d+ on (.*)", done.stderr, re.M))
    ours = {name.replace("he", "sy") for name, place in calls if place == device}
    assert ours >= set(drivers.split())
    assert not {
        call: n for call, n in calls.items() if not re.fullmatch(f"{device}|the system: ({HANDED_OVER})", call[1])
    }


@pytest.mark.parametrize("letter", "sdcz")
@pytest.mark.parametrize("suite", SUITES)
def test_at_lapacks_sizes(suite, letter, device):
    run_suite(suite, letter, device, EMULATED_ORDERS.get(suite) if is_slow(device) else None)


@pytest.mark.parametrize("letter", "sdcz")
@pytest.mark.parametrize("suite", [name for name in SUITES if name != "sygv"])
def test_beyond_the_small_solvers(suite, letter, device):
    """sygv's threshold makes no allowance for B, and LAPACK itself misses it at these orders."""
    if is_slow(device):
        pytest.skip("needs a real GPU")
    run_suite(suite, letter, device, [58 if device == "cpu" else 80])
