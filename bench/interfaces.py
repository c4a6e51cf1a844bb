"""A routine of the sweep as it is reached from C and from the shell."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pumice import _native, _request, _runtime

PROGRAM = Path(_native.__file__).parent / "bin" / "pumice"
# For each routine: the command before its files, and what a user of NumPy would run on the matrices a and b.
COMMANDS = {
    "eig": ("eig --no-check --vectors v.npy", "linalg.eig(a)"),
    "eigvals": ("eig --no-check", "[linalg.eigvals(a)]"),
    "schur": ("schur --no-check --vectors v.npy", "__import__('scipy.linalg').linalg.schur(a)"),
    "eig-pencil": ("eig --no-check --vectors v.npy", "__import__('scipy.linalg').linalg.eig(a, b)"),
    "eigh": ("eigh --no-check --vectors v.npy", "linalg.eigh(a)"),
    "eigvalsh": ("eigh --no-check", "[linalg.eigvalsh(a)]"),
    "eigh-pencil": ("eigh --no-check --vectors v.npy", "__import__('scipy.linalg').linalg.eigh(a, b)"),
    "svd": ("svd --no-check --left u.npy --vectors v.npy", "linalg.svd(a, False)"),
    "svdvals": ("svd --no-check", "[linalg.svdvals(a)]"),
    "pinv": ("pinv", "[linalg.pinv(a)]"),
    "lstsq": ("lstsq", "[[linalg.lstsq(x, y)[0] for x, y in zip(a, b)]]"),
    "solve": ("solve --no-check", "[linalg.solve(a, b)]"),
    "solve-pos": ("solve --no-check --assume pos", "[linalg.solve(a, b)]"),
    "lu_factor": ("lu --left v.npy", "__import__('scipy.linalg').linalg.lu(a, True)"),
    "cholesky": ("cholesky", "[linalg.cholesky(a)]"),
    "inv": ("inv", "[linalg.inv(a)]"),
    "tri_inv": ("tri_inv", "[linalg.inv(a)]"),
    "slogdet": ("slogdet", "linalg.slogdet(a)"),
    "cond_estimate": ("cond", "[linalg.cond(a, 1)]"),
    "qr": ("qr --vectors v.npy", "linalg.qr(a)"),
    "matmul": ("matmul", "[a @ b]"),
    "select": ("select -k 0", "[partition(a, 0, None)[0]]"),
}


def c_call(call: Callable[[], Any]) -> Callable[[], Any]:
    """The one call of the C API that a Python call makes, into the outputs that it made."""
    _request.journal.calls = calls = []
    try:
        result = call()
    finally:
        _request.journal.calls = None
    ((request, source, inputs, outputs),) = calls
    target, capsules = _runtime.context(request.device_for(source)), request.capsules(source, inputs, outputs)
    routine = partial(getattr(_native, request.routine), target, source.stream, request.options, capsules)
    return lambda: routine() or result


def shell_calls(routine: str, inputs: list[Any], folder: Path) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Our program and a script of NumPy's, each a process that reads and writes .npy files."""
    files = [f"{name}.npy" for name in "ab"[: len(inputs)]]
    for file, x in zip(files, inputs, strict=True):
        np.save(folder / file, x if isinstance(x, np.ndarray) else x.cpu().numpy())
    command, expression = COMMANDS[routine]
    loads = "".join(f"{file[0]} = load('{file}')\n" for file in files)
    script = f"from numpy import *\n{loads}for k, x in enumerate({expression}): save(f'{{k}}.npy', x)"
    environment = {"PUMICE_BLAS": _runtime.bundled_blas() or ""}
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    ours = [PROGRAM, *command.split(), *files, *([] if routine == "slogdet" else ["-o", "x.npy"])]
    return partial(run, ours, env=os.environ | environment), partial(run, [sys.executable, "-c", script])
