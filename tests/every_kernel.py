"""compute-sanitizer over a workload that launches every kernel. Only `make sanitize-gpu` runs this."""

import re
import subprocess
import sys

import numpy as np
import pytest

from support import BUILD, TYPES, needs_card
from workload import jobs

pytestmark = [pytest.mark.gpu, needs_card]

TOOLS = {"memcheck": ["--track-stream-ordered-races=all"], "racecheck": [], "synccheck": [], "initcheck": []}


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
def test_the_sanitizer_finds_nothing(tool, dtype, tmp_path):
    log = tmp_path / f"{tool}-{dtype.__name__}.log"
    options = [f"--tool={tool}", *TOOLS[tool], "--error-exitcode=1", "--show-backtrace=device", "--print-limit=2000"]
    with log.open("w") as file:
        command = ["compute-sanitizer", *options, sys.executable, "-u", __file__, dtype.__name__]
        status = subprocess.run(command, stdout=file, stderr=file).returncode
    text = log.read_text()
    assert status == 0, f"{log} ends:\n{text[-2000:]}"
    assert re.search(r"SUMMARY: 0 (errors|hazards)", text), f"{log} ends:\n{text[-2000:]}"


if __name__ == "__main__":
    for job in jobs(getattr(np, sys.argv[1])):
        print(job)
        job("cuda")
