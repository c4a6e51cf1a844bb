"""What users of an installation see: the header, the exported symbols, pkg-config and the CMake package."""

import os
import subprocess

import pytest

from support import BUILD, ROOT

pytestmark = pytest.mark.slow

PROGRAM = """
#include <pumice.h>
#include <stdio.h>
int main(void) {
    double a[] = {1, 2, 0, 3}, w[4];
    pumice_context *ctx;
    pumice_context_create(&ctx, PUMICE_CPU);
    pumice_eigvals(ctx, pumice_row_major(a, PUMICE_FLOAT64, 2, 2, 1), pumice_row_major(w, PUMICE_COMPLEX128, 2, 1, 1),
                   NULL, NULL);
    printf("%g", w[0] * w[2]);
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user CXX)
find_package(pumice REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user pumice::pumice)
"""


def output_of(command, folder, **environment):
    options = {"cwd": folder, "env": os.environ | environment, "text": True}
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of(f"cmake --install '{BUILD}' --prefix .", folder)
    return folder


def test_c_with_pkg_config(prefix, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    folder = next(prefix.glob("**/pkgconfig"))
    command = "cc -std=c99 -pedantic -Wall -Werror main.c $(pkg-config --cflags --libs pumice) && ./a.out"
    assert output_of(command, tmp_path, PKG_CONFIG_PATH=str(folder), LD_LIBRARY_PATH=str(folder.parent)) == "3"
    assert output_of("bin/pumice --version", prefix).startswith("pumice ")


def test_cpp_with_cmake(prefix, tmp_path):
    (tmp_path / "main.cpp").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    output_of(f"cmake -B . -DCMAKE_PREFIX_PATH='{prefix}' && cmake --build .", tmp_path)
    assert output_of("./user", tmp_path) == "3"


def test_exports_are_those_of_the_header():
    exported = [line.split()[-1] for line in output_of("nm -D --defined-only libpumice.so", BUILD).splitlines()]
    header = "".join(path.read_text() for path in (ROOT / "include").glob("*.h"))
    assert exported
    assert [name for name in exported if not name.startswith("pumice_") or name + "(" not in header] == []
