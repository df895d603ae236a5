"""Rank 1's GPU stays in a kernel, and so never reaches the AllReduce."""

import os

import torch
import torch.distributed as dist

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

store = dist.FileStore(os.path.join(os.environ["JOB_DIR"], "store"), WORLD)
dist.init_process_group("nccl", store=store, rank=RANK, world_size=WORLD, device_id=torch.device("cuda:0"))
values = torch.ones(1024, device="cuda")
for cycles in (1, 2**62 if RANK == 1 else 1):
    torch.cuda._sleep(cycles)
    dist.all_reduce(values)
    torch.cuda.synchronize()
