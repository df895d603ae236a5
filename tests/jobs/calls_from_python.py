"""A rank whose last call comes from the place that PLACE names. The culprit does not make that call."""

import ctypes
import os

from through_ctypes import FLOAT32, RANK, SUM, check, cuda, join, nccl, use_gpu, wait_at

LIBRARY = """
def descend(depth, call, arguments):
    return descend(depth - 1, call, arguments) if depth else call(*arguments)
"""

library = {}
exec(compile(LIBRARY, "/venv/site-packages/library.py", "exec"), library)


def before_last_call() -> None:
    wait_at("start")
    if os.environ["CULPRIT"] == str(RANK):
        wait_at("load_batch")


def loop(arguments: tuple, last: int) -> None:
    for turn in range(last + 1):
        if turn == last:
            before_last_call()
        if turn % 2 == 0:
            check(nccl.ncclAllReduce(*arguments))  # place: even
        else:
            check(nccl.ncclAllReduce(*arguments))  # place: odd


def through_a_library(arguments: tuple) -> None:
    check(nccl.ncclAllReduce(*arguments))
    before_last_call()
    check(library["descend"](100, nccl.ncclAllReduce, arguments))  # place: library


def main() -> None:
    use_gpu()
    memory = ctypes.c_void_p()
    check(cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4)))
    arguments = (memory, memory, ctypes.c_size_t(1), FLOAT32, SUM, join(), None)
    if os.environ["PLACE"] == "library":
        through_a_library(arguments)
    else:
        # Enough turns for the interpreter to have specialised the calls.
        loop(arguments, 100 if os.environ["PLACE"] == "even" else 101)
    check(cuda.cuMemcpyDtoH_v2(ctypes.byref(ctypes.c_float()), memory, ctypes.c_size_t(4)))


if __name__ == "__main__":
    main()
