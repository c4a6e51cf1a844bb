"""The manual's examples run, its links lead somewhere, and its references name everything that is public."""

import inspect
import re
import shutil
import threading

import numpy as np
import pytest
import scipy.io

import pumice
from installation import needs_fortran
from pumice._krylov import SolverOptions
from pumice._runtime import bundled_blas
from pumice._trace import Options
from sparse_families import laplacian
from support import ROOT, shell
from test_scale import Rank, client

__all__ = ["client"]

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# CI itself builds and installs, and the benchmark needs a card.
NOT_RUN = re.compile(r"(PYTHONPATH=\S+ )?(make|cmake|pip|python3? -m bench)\b")
DENSE_OPTIONS = 'device=None, on_error="raise", return_status=False'
A, VECTOR = laplacian(10, 5)[0], np.arange(50.0)


def text_of(page):
    return PAGES[page].read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def examples(language):
    for page in PAGES:
        for number, code in enumerate(blocks(page, language), 1):
            if language == "sh" and not (code := "\n".join(x for x in code.splitlines() if not NOT_RUN.match(x))):
                continue
            marks = [pytest.mark.slow] + [pytest.mark.gpu] * bool(re.search('"cuda"|--device cuda', code))
            marks += [pytest.mark.frameworks] * bool(frameworks_of(code)) + [needs_fortran] * ("gfortran" in code)
            yield pytest.param(page, code, id=f"{page} {number}", marks=marks)


def frameworks_of(code):
    return re.findall(r"^import .*?\b(torch|jax|dask)\b", code, re.MULTILINE) + ["distributed"] * ("client=" in code)


@pytest.mark.parametrize(("page", "code"), [*examples("python")])
def test_python_example(page, code, request):
    for name in frameworks_of(code):
        pytest.importorskip(name)
    given = {"A": A, "B": None, "b": VECTOR, "x": VECTOR, "k": 3, "s": A.toarray(), "h": np.ones((2, 50, 50))}
    given |= {"multiply": A.dot, "own_rows": 50, "own_b": VECTOR, "own_diagonal_block": A}
    given["comm"] = Rank(0, [0, 50], [None], threading.Barrier(1))
    given["client"] = request.getfixturevalue("client") if "client=" in code else None
    exec(compile(code, page, "exec"), given | {"np": np, "pumice": pumice})


@pytest.mark.parametrize(("page", "code"), [*examples("c")])
def test_c_example(page, code, in_shell, tmp_path):
    (tmp_path / "main.c").write_text(code)
    in_shell("cc -std=c99 -Wall -Werror main.c $(pkg-config --cflags --libs pumice) -lm && ./a.out")


@pytest.mark.parametrize(("page", "code"), [*examples("sh")])
def test_shell_example(page, code, in_shell, tmp_path):
    """Its main.c and main.f90 are the programs on its page, so this runs the Fortran examples too."""
    shutil.copy(ROOT / "tests/test_lapack_user.f90", tmp_path / "main.f90")
    for language, name in ("c", "main.c"), ("fortran", "main.f90"):
        for program in blocks(page, language):
            (tmp_path / name).write_text(program)
    for name in "A.mtx", "B.mtx":
        scipy.io.mmwrite(tmp_path / name, A)
    np.save(tmp_path / "b.npy", VECTOR)
    np.save(tmp_path / "batch.npy", VECTOR.reshape(2, 5, 5))
    code = code.replace("-llapack", "-l:liblapack.so.3")  # which needs no development package
    for line in code.splitlines():
        in_shell(f"PUMICE_BLAS='{bundled_blas() or ''}' {line}")


@pytest.mark.parametrize("page", PAGES)
def test_every_example_is_of_a_kind_that_runs(page):
    assert set(re.findall(r"^```(\w*)", text_of(page), re.MULTILINE)[::2]) <= {"python", "c", "fortran", "sh"}
    assert len(blocks(page, "fortran")) <= ("gfortran main.f90" in text_of(page))


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for file, heading in re.findall(r"(?<!!)\[(?:[^][]|\[\w\])*\]\(([\w./]*)#?([\w-]*)\)", text_of(page)):
        text = (PAGES[page].parent / (file or page)).read_text()
        assert not heading or heading in [x.lower().replace(" ", "-") for x in re.findall("^#+ (.*)", text, re.M)]
    assert page == "README.md" or f"(docs/{page})" in text_of("README.md")


def absent(names, text):
    return [name for name in names if f"`{name}`" not in text]


def test_the_c_reference_is_complete():
    functions = re.findall(r"^PUMICE_API .*?(pumice_\w+)\(", (ROOT / "include/pumice.h").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", text_of("c.md").partition("## Functions")[2])) == sorted(functions)


def signature_of(function):
    found = inspect.signature(function)
    public = [p.replace(annotation=p.empty) for p in found.parameters.values() if not p.name.startswith("_")]
    text = str(found.replace(parameters=public, return_annotation=found.empty)).replace("'", '"')
    return text.replace(DENSE_OPTIONS, "…")


@pytest.mark.parametrize("name", pumice.__all__)
def test_the_python_reference_is_complete(name):
    thing = getattr(pumice, name)
    if name.islower() or thing is pumice.Operator:
        assert f"`{name}{signature_of(thing)}`" in text_of("python.md")
    else:
        line = next(line for line in text_of("python.md").splitlines() if f"`{name}`" in line)
        assert not absent(getattr(thing, "_fields", ()), line)


def test_keywords_statuses_and_variables_are_explained():
    assert not absent(Options.__annotations__, text_of("trace.md"))
    assert not absent(SolverOptions.__annotations__, text_of("krylov.md"))
    assert not absent(pumice.Status.__members__, text_of("accuracy.md"))
    sources = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    assert not absent(re.findall(r'"(PUMICE_[A-Z_]+)"', sources), "".join(map(text_of, PAGES)))


def test_the_shell_reference_is_complete():
    rows, commands = text_of("shell.md").splitlines(), re.findall(r"^  (\w+)", shell("--help").stdout, re.M)
    common = re.findall(r"--[\w-]+", text_of("shell.md").partition("## Output")[2])
    assert len(commands) > 1
    for command in commands:
        (row,) = [row for row in rows if re.match(rf"\| [^|]*`{command}\b", row)]
        groups = [other for group in re.findall(r"\*\w+\*", row) for other in rows if other.startswith(f"| {group}")]
        listed = set(re.findall(r"--[\w-]+", row + "".join(groups)))
        actual = set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", shell(command, "--help").stdout, re.MULTILINE))
        assert actual - listed <= set(common), command
        assert listed - actual <= ({"--restart"} if command == "cg" else set()), command
