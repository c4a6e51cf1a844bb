"""The Python examples in the manual run."""

import re

import numpy as np
import pytest

import pumice
from sparse_families import laplacian
from support import ROOT


def examples():
    for page in ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")):
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1):
            marks = [pytest.mark.slow] + [pytest.mark.gpu] * ('"cuda"' in code)
            marks += [pytest.mark.frameworks] * bool(frameworks_of(code))
            if re.search(r"MPI\.|Client\(", code):
                marks.append(pytest.mark.skip(reason="it needs the reader's cluster; test_scale.py has the like"))
            yield pytest.param(code, id=f"{page.name} {number}", marks=marks)


def frameworks_of(code):
    return re.findall(r"^import .*?\b(torch|jax|dask)\b", code, re.MULTILINE)


@pytest.mark.parametrize("code", [*examples()])
def test_example(code):
    for name in frameworks_of(code):
        pytest.importorskip(name)
    a, vector = laplacian(10, 5)[0], np.arange(50.0)
    given = {"A": a, "B": None, "b": vector, "x": vector, "k": 3, "s": a.toarray(), "h": np.ones((2, 50, 50))}
    exec(code, given | {"np": np, "pumice": pumice})
