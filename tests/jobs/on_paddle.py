"""A rank of Paddle on the toy device: on_paddle.py FUNCTION. Rank 1 is the one at fault."""

import ctypes
import os
import queue
import signal
import sys
import time
from pathlib import Path

import paddle
import paddle.distributed as dist

RANK = int(os.environ["PADDLE_TRAINER_ID"])
SCRATCH = Path(os.environ["JOB_DIR"])
toy = ctypes.CDLL(f"{os.environ['CUSTOM_DEVICE_ROOT']}/libtoy.so")


def meet(name):
    """Outside Paddle, so that a slow start is no wait."""
    (SCRATCH / f"{name}.{RANK}").touch()
    while len(list(SCRATCH.glob(f"{name}.*"))) < dist.get_world_size():
        time.sleep(0.01)


def load_batch():
    queue.Queue().get()


def train():
    paddle.seed(0)
    model = paddle.DataParallel(paddle.nn.Linear(8, 8))
    optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
    losses = []
    for step in range(5):
        loss = model(paddle.full([4, 8], 0.1 * (step + RANK + 1))).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    print("losses", losses, "weights", model.parameters()[0].sum().item())


def every_call():
    own, parts = paddle.to_tensor([RANK + 1.0, 0.5]), paddle.zeros([4])
    dist.stream.all_gather(parts, own)
    paddle.device.synchronize()
    dist.reduce(own.clone(), 1, dist.ReduceOp.MAX)
    dist.broadcast(paddle.to_tensor([True, False]), 1)
    dist.reduce_scatter(own, [own.clone(), own.clone()])
    (dist.recv if RANK else dist.send)(paddle.to_tensor([1, 2, 3], "int16"), 1 - RANK)
    print("gathered", parts.tolist(), "scattered", own.tolist())
    print("all-to-all", toy.toy_has_all_to_all() & 1)


def reduce_with(fault):
    for step in range(4):
        values = paddle.ones([16])
        if (RANK, step) == (1, 2):
            fault()
        dist.all_reduce(values)
        values.numpy()


def late():
    reduce_with(load_batch)


def other_type():
    dist.all_reduce(paddle.ones([16], "int64" if RANK == 1 else "float32"))
    paddle.device.synchronize()


def receives_first():
    values = paddle.ones([4])
    dist.recv(values, (RANK + 1) % dist.get_world_size())
    values.numpy()


def killed():
    reduce_with(lambda: os.kill(os.getpid(), signal.SIGKILL))


def stalls():
    values = paddle.ones([16])
    dist.all_reduce(values)
    values.numpy()
    time.sleep(0.5)
    if RANK == 1:
        toy.toy_stall()
    dist.all_reduce(values)
    values.numpy()


def cut_off():
    reduce_with(toy.toy_cut_off)


def late_for_a_new_group():
    group = dist.new_group([1, 2])
    if RANK == 1:
        load_batch()
    if RANK == 2:
        dist.all_reduce(paddle.ones([4]), group=group)
    dist.barrier()


meet("imported")
dist.init_parallel_env()
paddle.ones([1]).numpy()
meet("ready")
globals()[sys.argv[1]]()
