"""What users of an installation see: the header, the Fortran module, the symbols, pkg-config and the CMake package."""

import re

import numpy as np
import pytest

from bench.lapack_calls import ARGUMENTS, symbol
from installation import needs_fortran, output_of
from support import BUILD, IS_EMULATED, ROOT, TYPES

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
FORTRAN_PROJECT = f"""
cmake_minimum_required(VERSION 3.20)
project(user Fortran)
find_package(pumice REQUIRED)
add_executable(user "{ROOT}/examples/kpoints.f90")
target_link_libraries(user pumice::fortran)
"""


def test_c_with_pkg_config(prefix, in_shell, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    command = "cc -std=c99 -pedantic -Wall -Werror main.c $(pkg-config --cflags --libs pumice) && ./a.out"
    assert in_shell(command) == "3"
    assert output_of("bin/pumice --version", prefix).startswith("pumice ")


def test_cpp_with_cmake(prefix, tmp_path):
    (tmp_path / "main.cpp").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    output_of(f"cmake -B . -DCMAKE_PREFIX_PATH='{prefix}' && cmake --build .", tmp_path)
    assert output_of("./user", tmp_path) == "3"


@pytest.mark.skipif(IS_EMULATED, reason="too large for the emulated GPU")
def test_the_main_job_in_c(in_shell):
    """It checks its own residuals."""
    output = in_shell(f"cc -O1 '{ROOT}/examples/turing.c' $(pkg-config --cflags --libs pumice) -lm && ./a.out")
    found, analytic = map(float, re.findall(r"B = (\S+)", output))
    assert found == pytest.approx(analytic, abs=1e-6)


@needs_fortran
def test_the_k_point_example_with_cmake(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(FORTRAN_PROJECT)
    output_of(f"cmake -B . -DCMAKE_PREFIX_PATH='{prefix}' && cmake --build .", tmp_path)
    energy, error = map(float, re.findall(r"(\S+) eV", output_of("./user", tmp_path)))
    c = 2 * np.cos((np.arange(10_000) + 0.5) * np.pi / 20_000)  # over the occupied half of one atom's zone
    assert energy == pytest.approx(np.mean(-2.7 * c / (1 + 0.1 * c)), abs=1e-5)
    assert error < 1e-13


@needs_fortran
def test_fortran_with_pkg_config(in_shell):
    flags = "-std=f2018 -Wall -Werror -fcheck=all $(pkg-config --cflags pumice)"
    in_shell(f"gfortran {flags} '{ROOT}/tests/test_module.f90' -lpumice_fortran $(pkg-config --libs pumice) && ./a.out")


@needs_fortran
def test_the_module_agrees_with_the_header(prefix, in_shell, tmp_path):
    header = re.sub(r"/\*.*?\*/", "", (prefix / "include/pumice.h").read_text(), flags=re.S)
    structs = re.findall(r"struct {[^}]*} (\w+)", header)
    constants = re.findall(r"PUMICE_\w+", "".join(re.findall(r"enum {[^}]*}", header)))
    in_c = [f'printf("%d ", (int){x});' for x in [*constants, *(f"sizeof({name})" for name in structs)]]
    in_fortran = [f"print *, {x}" for x in [*constants, *(f"storage_size({name}()) / 8" for name in structs)]]
    (tmp_path / "c.c").write_text("#include <pumice.h>\n#include <stdio.h>\nint main(void) {" + "".join(in_c) + "}")
    (tmp_path / "f.f90").write_text("\n".join(["use pumice", "implicit none", *in_fortran, "end"]))
    expected = in_shell(f"cc c.c -I'{prefix}/include' && ./a.out").split()
    assert in_shell(f"gfortran '{prefix}/include/pumice.f90' f.f90 -lpumice && ./a.out").split() == expected
    module = (prefix / "include/pumice.f90").read_text()
    assert [name for name in exports_of("libpumice.so") if f" {name}(" not in module] == []


@pytest.mark.parametrize(
    ("flags", "preload"),
    [
        ("-lpumice_lapack -llapack", ""),
        ("-lpumice_lapack", ""),
        ("-llapack", "libpumice_lapack.so.0"),
        ("-fdefault-integer-8 -l:liblapack64.so.3", "libpumice_lapack.so.0"),
    ],
    ids=["linked", "linked alone", "preloaded", "64-bit integers"],
)
@needs_fortran
def test_a_lapack_program(in_shell, flags, preload):
    if "64" in flags and "liblapack64" not in in_shell("/sbin/ldconfig -p"):
        pytest.skip("needs liblapack64")
    in_shell(f"gfortran '{ROOT}/tests/test_lapack_user.f90' {flags.replace('-llapack', '-l:liblapack.so.3')}")
    run = f"LD_PRELOAD={preload} PUMICE_LAPACK_VERBOSE=1 ./a.out 2>&1"
    for settings, place in {"": "the system: small", "PUMICE_LAPACK_DEVICE=cpu PUMICE_LAPACK_MIN_N=0": "cpu"}.items():
        lines = in_shell(f"{settings} {run}").splitlines()
        assert [line for line in lines if "dsyevx_" not in line] == [
            f"pumice_lapack: {name} 3 x 3 on {place}" for name in ("dgesv_", "dsygvx_")
        ]


@needs_fortran
def test_a_missing_lapack_is_named(in_shell):
    in_shell(f"gfortran '{ROOT}/tests/test_lapack_user.f90' -lpumice_lapack")
    assert in_shell("PUMICE_BLAS=libm.so.6 ./a.out 2>&1; echo $?").endswith("name one in PUMICE_BLAS\n127\n")


def exports_of(library):
    return [line.split()[-1] for line in output_of(f"nm -D --defined-only {library}", BUILD).splitlines()]


def test_the_drop_in_exports_only_lapacks_symbols():
    drivers = [symbol(driver, dtype) + "_" for driver in ARGUMENTS for dtype in TYPES]
    assert sorted(exports_of("libpumice_lapack.so")) == sorted(drivers)


def test_exports_are_those_of_the_header():
    exported = exports_of("libpumice.so")
    header = "".join(path.read_text() for path in (ROOT / "include").glob("*.h"))
    assert exported
    assert [name for name in exported if not name.startswith("pumice_") or name + "(" not in header] == []
