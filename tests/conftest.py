"""The suite runs on the build that PYTHONPATH selects; its "cuda" is a card or the emulated GPU."""

import hypothesis
import pytest

import support
from installation import in_shell, prefix
from systems import path

__all__ = ["in_shell", "path", "prefix"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--effort", type=int, default=1, help="multiplies the work of the reliability tests")
    parser.addoption("--seed", type=int, default=0, help="of the hard matrices")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not support.HAS_GPU:
        pytest.skip("this build has no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], scope="session")
def device(request):
    return request.param


@pytest.fixture(params=support.TYPES, ids=lambda dtype: dtype.__name__, scope="session")
def dtype(request):
    return request.param


@pytest.fixture(scope="session")
def effort(request):
    return request.config.getoption("effort")
