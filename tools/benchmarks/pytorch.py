"""usage: pytorch.py WORKLOAD

Times blocks of runs of a workload, as its standard input asks. The first
line names a core to run on. Each further line is "TRACED LEAD_IN RUNS". The answer is the mean microseconds
of a run, and how many of them were spent inside NCCL's calls.
"""

import ctypes
import gc
import importlib
import os
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from workloads import WORKLOADS, Work


def stay_on(core: int) -> None:
    """Pins this thread and the one that runs backward passes, which take turns. The others stay free."""

    def pin(*_: object) -> None:
        try:
            os.sched_setaffinity(0, {core})
        except OSError as error:
            print("cannot pin the benchmark to a core:", error, file=sys.stderr)

    leaf = torch.ones(1, device="cuda", requires_grad=True)
    leaf.register_hook(pin)
    leaf.sum().backward()
    pin()


def serve(make_work: Callable[[], Work], core: int) -> None:
    bypass = ctypes.CDLL(None)
    bypass.bypass_take_nanoseconds.restype = ctypes.c_int64
    run = make_work()
    for traced in 1, 1, 0, 0:
        bypass.bypass_set_traced(traced)
        run(traced)
    stay_on(core)
    # A collection would land on one side or the other, and has nothing to do with either.
    gc.disable()
    print("ready", flush=True)
    for line in sys.stdin:
        traced, lead_in, runs = map(int, line.split())
        bypass.bypass_set_traced(traced)
        for _ in range(lead_in):
            run(traced)
        bypass.bypass_take_nanoseconds()
        start = time.perf_counter_ns()
        for _ in range(runs):
            run(traced)
        spent = time.perf_counter_ns() - start
        print("means", spent / 1000 / runs, bypass.bypass_take_nanoseconds() / 1000 / runs, flush=True)
    bypass.bypass_set_traced(1)


def main() -> None:
    name = sys.argv[1]
    if name.startswith(("ddp", "fsdp")):
        importlib.import_module("torch._dynamo")  # the optimizer would, and it takes seconds
    print("imported", flush=True)
    if core := sys.stdin.readline():
        serve(WORKLOADS[name], int(core))
        # NCCL waits for the graphs that use it.
        gc.collect()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
