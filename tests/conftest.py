import importlib

import pytest

from mdflow.backends.cuda.driver import cupy_fault, find_gpus


def pytest_collection_modifyitems(items):
    if not find_gpus().names or cupy_fault():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no GPU with a working CuPy"))


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["mixed", "double"])
def precision(request):
    return request.param


@pytest.fixture(params=["cpu", "strict", pytest.param("gpu", marks=pytest.mark.gpu)])
def array_device(request):
    """For tests of the array code in physics/, which also runs on array-api-strict."""
    return request.param


@pytest.fixture
def xp(device):
    return importlib.import_module("cupy" if device == "gpu" else "numpy")
