"""Prints how many GPUs can run code built with a CUDA release: count_gpus.py MAJOR_VERSION

It asks the driver, because nvidia-smi ignores CUDA_VISIBLE_DEVICES and some containers lack it.
"""

import ctypes
import sys


def usable_gpus(cuda_major: int) -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count, version = ctypes.c_int(), ctypes.c_int()
    if (
        driver.cuInit(0)
        or driver.cuDeviceGetCount(ctypes.byref(count))
        or driver.cuDriverGetVersion(ctypes.byref(version))
    ):
        return 0
    if version.value // 1000 < cuda_major:
        print(f"the NVIDIA driver is too old for CUDA {cuda_major}", file=sys.stderr)
        return 0
    return count.value


if __name__ == "__main__":
    print(usable_gpus(int(sys.argv[1])))
