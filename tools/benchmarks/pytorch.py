"""usage: pytorch.py exchange|SEQUENCES

Times blocks of exchanges, or of training steps on so many sequences, as its standard input asks. The first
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
from torch import nn


def exchange() -> Callable[[], None]:
    """Eight bytes to itself, which launches a real NCCL kernel."""
    sent, received = torch.ones(2, device="cuda"), torch.ones(2, device="cuda")

    def run() -> None:
        dist.all_to_all_single(received, sent)
        torch.cuda.synchronize()

    return run


def training_step(sequences: int) -> Callable[[], None]:
    """A transformer of 19 million parameters under DDP, on sequences of 256 tokens."""
    layer = nn.TransformerEncoderLayer(d_model=512, nhead=8, dim_feedforward=2048, batch_first=True)
    model = nn.parallel.DistributedDataParallel(nn.TransformerEncoder(layer, num_layers=6).cuda())
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(sequences, 256, 512, device="cuda")

    def run() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        torch.cuda.synchronize()

    return run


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


def serve(work: Callable[[], None], core: int) -> None:
    bypass = ctypes.CDLL(None)
    bypass.bypass_take_nanoseconds.restype = ctypes.c_int64
    for _ in range(4):
        work()
    stay_on(core)
    # A collection would land on one side or the other, and has nothing to do with either.
    gc.disable()
    print("ready", flush=True)
    for line in sys.stdin:
        traced, lead_in, runs = map(int, line.split())
        bypass.bypass_set_traced(traced)
        for _ in range(lead_in):
            work()
        bypass.bypass_take_nanoseconds()
        start = time.perf_counter_ns()
        for _ in range(runs):
            work()
        spent = time.perf_counter_ns() - start
        print("means", spent / 1000 / runs, bypass.bypass_take_nanoseconds() / 1000 / runs, flush=True)
    bypass.bypass_set_traced(1)


def main() -> None:
    trains = sys.argv[1] != "exchange"
    if trains:
        importlib.import_module("torch._dynamo")  # the optimizer would, and it takes seconds
    print("imported", flush=True)
    if core := sys.stdin.readline():
        dist.init_process_group(
            "nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0")
        )
        serve(training_step(int(sys.argv[1])) if trains else exchange(), int(core))
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
