"""usage: host.py LIBRARY FUNCTION [NUMBER...]

Calls a function of the host benchmarks from 20 Python frames deep.
"""

import ctypes
import sys

PYTHON_FRAMES = 20


def call_at(depth: int) -> None:
    if depth < PYTHON_FRAMES:
        call_at(depth + 1)
    else:
        ctypes.CDLL(sys.argv[1])[sys.argv[2]](*(ctypes.c_uint64(int(number)) for number in sys.argv[3:]))


if __name__ == "__main__":
    call_at(2)
