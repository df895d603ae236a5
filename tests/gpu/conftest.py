import ctypes
import functools
import subprocess

import pytest


@pytest.fixture(scope="session", autouse=True)
def gpu():
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("no GPU: libcuda.so.1 is absent")
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0 or count.value == 0:
        pytest.skip("no GPU: the driver finds no device")


@pytest.fixture(scope="session")
def pytorch():
    if subprocess.run(["python3", "-c", "import torch.distributed"], capture_output=True).returncode != 0:
        pytest.skip("python3 has no PyTorch")


@pytest.fixture
def launch_on_gpu(launch):
    return functools.partial(launch, on_gpu=True)
