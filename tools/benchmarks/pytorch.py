"""Times blocks of PyTorch work on one GPU, as its standard input asks.

Each line is "WORK TRACED COUNT", and the answer is the mean microseconds of that many repetitions.
"""

import ctypes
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


def training_step() -> Callable[[], None]:
    """A transformer of 19 million parameters under DDP, on 16 sequences of 256 tokens."""
    layer = nn.TransformerEncoderLayer(d_model=512, nhead=8, dim_feedforward=2048, batch_first=True)
    model = nn.parallel.DistributedDataParallel(nn.TransformerEncoder(layer, num_layers=6).cuda())
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(16, 256, 512, device="cuda")

    def run() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        torch.cuda.synchronize()

    return run


def main() -> None:
    dist.init_process_group(
        "nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0")
    )
    set_traced = ctypes.CDLL(None).bypass_set_traced
    makers = {"exchange": exchange, "step": training_step}
    works: dict[str, Callable[[], None]] = {}
    for line in sys.stdin:
        name, traced, count = line.split()
        if name not in works:
            works[name] = makers[name]()
        work = works[name]
        set_traced(int(traced))
        start = time.perf_counter()
        for _ in range(int(count)):
            work()
        print("mean", (time.perf_counter() - start) * 1e6 / int(count), flush=True)
    set_traced(1)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
