"""Healthy PyTorch jobs. Each prints a result that does not vary from run to run."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
WIDTH, STEPS = 64, 20


def layers(count):
    torch.manual_seed(0)
    return [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()).cuda() for _ in range(count)]


def fsdp():
    from torch.distributed.fsdp import fully_shard

    model = nn.Sequential(*layers(3))
    for layer in model:
        fully_shard(layer)
    fully_shard(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(RANK)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(torch.randn(8, WIDTH, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
    return loss


def pipeline():
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    layer = layers(WORLD)[RANK]
    stage = PipelineStage(layer, RANK, WORLD, torch.device("cuda:0"))
    schedule = Schedule1F1B(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        batch = torch.randn(8, WIDTH, device="cuda")
        if RANK == 0:
            schedule.step(batch)
        else:
            schedule.step(target=batch if RANK == WORLD - 1 else None)
        optimizer.step()
    return layer[0].weight.sum()


def all_reduce_in_a_graph():
    values = torch.full((1024,), RANK + 1.0, device="cuda")
    dist.all_reduce(values)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.mul_(1 / WORLD).add_(RANK)
        dist.all_reduce(values)
    for step in range(10 * STEPS):
        graph.replay()
        if step % 10 == 0:
            dist.all_reduce(values, op=dist.ReduceOp.MAX)
    torch.cuda.synchronize()
    graph.reset()
    return values.sum()


if __name__ == "__main__":
    store = dist.FileStore(os.path.join(os.environ["JOB_DIR"], "store"), WORLD)
    dist.init_process_group(
        "nccl", store=store, rank=RANK, world_size=WORLD, device_id=torch.device("cuda:0")
    )
    print("result", globals()[sys.argv[1]]().item().hex(), flush=True)
    print("waiting at end", flush=True)
    sys.stdin.readline()
    dist.destroy_process_group()
