"""Starts the `pumice` program, with the BLAS that came with this package."""

import os
import sys
from pathlib import Path

from . import _native
from ._runtime import bundled_blas


def main() -> None:
    program = Path(_native.__file__).parent / "bin" / "pumice"
    if blas := bundled_blas():
        os.environ.setdefault("PUMICE_BLAS", blas)
    os.execv(program, ["pumice", *sys.argv[1:]])


if __name__ == "__main__":
    main()
