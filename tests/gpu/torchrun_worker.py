"""One all-reduce, on ranks that may share a GPU."""

import os

import torch
import torch.distributed as dist

os.environ["NCCL_HOSTID"] = "host" + os.environ["RANK"]
dist.init_process_group("nccl", device_id=torch.device("cuda:0"))
ones = torch.ones(4, device="cuda")
dist.all_reduce(ones)
assert ones[0].item() == dist.get_world_size()
dist.destroy_process_group()
