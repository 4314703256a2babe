"""Fixtures for the devices and precisions. Tests marked `gpu` are skipped where there is no usable GPU."""

import importlib

import pytest

from mdflow.backends.cuda.driver import cupy_fault, find_gpus


def pytest_collection_modifyitems(items):
    if not (gpus := find_gpus()) or cupy_fault(gpus):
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
    """Return each device, and "strict", which runs the array code in mdflow/physics on array-api-strict."""
    return request.param


@pytest.fixture
def xp(device):
    """Return the device's array module: NumPy or CuPy."""
    return importlib.import_module("cupy" if device == "gpu" else "numpy")
