"""compute-sanitizer over a workload that launches every kernel. Only `make sanitize-gpu` runs this."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import BUILD, TYPES, needs_card
from workload import jobs

pytestmark = [pytest.mark.gpu, needs_card]

TOOLS = {
    "memcheck": ["--track-stream-ordered-races=all"],
    # In the large eig's iteration, warps meet at an unaligned barrier.red from different places. PTX allows that, but
    # ptxas 13.0 marks only barrier.sync as unaligned, so the tool stops there. The emulated GPU checks its barriers.
    "synccheck": ["--kernel-name-exclude", "kns=iterate"],
    "racecheck": ["--kernel-name-exclude", "kns=gemm"],  # cuBLAS's products would take it longest
}


def kernels_in_library(scratch):
    """They are registered by their mangled names, which are among the library's constants."""
    subprocess.run(["objcopy", "-O", "binary", "-j", ".rodata", BUILD / "libpumice.so", scratch], check=True)
    mangled = set(re.findall(rb"(_Z[\dLN]\w+)\0", scratch.read_bytes()))
    return set(subprocess.check_output(["c++filt", *mangled], text=True).replace(" ", "").splitlines())


def test_every_kernel_is_launched(tmp_path):
    torch = pytest.importorskip("torch")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for dtype in TYPES:
            for job in jobs(dtype):
                job("cuda")
    launched = {event.name.replace(" ", "") for event in profile.events()}
    kernels = kernels_in_library(tmp_path / "constants")
    print(f"{len(kernels & launched)} of {len(kernels)} kernels were launched")
    assert kernels
    assert kernels <= launched, "\n".join(["not launched:", *sorted(kernels - launched)])


@pytest.mark.parametrize("tool", TOOLS)
def test_the_sanitizer_finds_nothing(tool, tmp_path):
    """A process for each type, but one tool at a time: the waiting kernels of racecheck would starve the others."""
    command = ["compute-sanitizer", f"--tool={tool}", *TOOLS[tool], "--error-exitcode=1", "--show-backtrace=device"]

    def failure_in(dtype):
        log = tmp_path / f"{tool}-{dtype.__name__}.log"
        with log.open("w") as file:
            done = subprocess.run([*command, sys.executable, "-u", __file__, dtype.__name__], stdout=file, stderr=file)
        print(f"{log}:", *log.read_text().splitlines()[-2:])
        return done.returncode != 0 or not re.search(r"SUMMARY: 0 (errors|hazards)", log.read_text())

    with ThreadPoolExecutor(len(TYPES)) as pool:
        assert not any(list(pool.map(failure_in, TYPES)))


if __name__ == "__main__":  # with a type, and optionally a pattern that picks some jobs
    start = time.monotonic()
    for job in jobs(getattr(np, sys.argv[1])):
        if all(re.search(pattern, str(job)) for pattern in sys.argv[2:]):
            print(f"{time.monotonic() - start:.1f} s: {job}")
            job("cuda")
    print(f"{time.monotonic() - start:.1f} s in all")
