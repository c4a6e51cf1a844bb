"""Runs clang-tidy on every source file of a build. A file built for each type is checked in float64 and complex64."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def is_checked(command: str) -> bool:
    return not re.search("TYPE_NAME=(float32|complex128)|LANE_BYTES=64|[.]f90", command)


def main() -> int:
    database = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    entries = [entry for entry in database if is_checked(entry["command"])]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(entries))
        commands = [["clang-tidy", "--quiet", "-p", folder, file] for file in sorted({e["file"] for e in entries})]
        results = list(pool.map(lambda command: subprocess.run(command, capture_output=True, text=True), commands))
    print(*(result.stdout for result in results if result.returncode), sep="", end="")
    return any(result.returncode for result in results)


if __name__ == "__main__":
    sys.exit(main())
