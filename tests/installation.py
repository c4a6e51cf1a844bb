"""The build under test, installed, and a shell that finds it."""

import os
import subprocess

import pytest

from support import BUILD

needs_fortran = pytest.mark.skipif(not (BUILD / "fortran").exists(), reason="this build has no Fortran module")


def output_of(command, folder, **environment):
    options = {"cwd": folder, "env": os.environ | environment, "text": True}
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of(f"cmake --install '{BUILD}' --prefix .", folder)
    return folder


@pytest.fixture
def in_shell(prefix, tmp_path):
    """Runs a command in an empty folder, where pkg-config and the linkers find the installation."""
    folder = next(prefix.glob("**/pkgconfig"))
    paths = {"PKG_CONFIG_PATH": folder, "LD_LIBRARY_PATH": folder.parent, "LIBRARY_PATH": folder.parent}
    paths["PATH"] = f"{prefix / 'bin'}:{os.environ['PATH']}"
    return lambda command: output_of(command, tmp_path, **paths)
