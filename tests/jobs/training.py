"""Training on the simulated NCCL, under libraries with PyTorch's file names. LOOP and FAULT choose how."""

import contextlib
import ctypes
import os
import queue
from concurrent.futures import ThreadPoolExecutor

from through_ctypes import FLOAT32, RANK, check, cuda, join, nccl, use_gpu, wait_at

FAULT = os.environ["FAULT"]
IS_CULPRIT = str(RANK) in os.environ["CULPRIT"].split(",")
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
memory = ctypes.c_void_p()


class OutOfMemoryError(RuntimeError):
    pass


class Config(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("magic", ctypes.c_uint),
        ("version", ctypes.c_uint),
        ("numbers", ctypes.c_int * 4),
        ("net", ctypes.c_char_p),
        ("more_numbers", ctypes.c_int * 2),
        ("name", ctypes.c_char_p),
    )


def library(path, source):
    """It shares this module's names."""
    exec(compile(source, path, "exec"), globals())
    return globals()


PACKAGES = "/venv/site-packages"
c10d = library(
    f"{PACKAGES}/torch/distributed/distributed_c10d.py",
    """
from through_ctypes import SUM
def all_reduce(comm, count):
    check(nccl.ncclAllReduce(memory, memory, ctypes.c_size_t(count), FLOAT32, SUM, comm, None))
def barrier(comm):
    all_reduce(comm, 1)
def new_group(parent, color, group_desc, comm_name=None):
    unset, comm = -(2**31), ctypes.c_void_p()
    config = Config(ctypes.sizeof(Config), 0xCAFEBEEF, 22700, (unset,) * 4, None, (unset,) * 2, comm_name)
    check(nccl.ncclCommSplit(parent, color, RANK, ctypes.byref(comm), ctypes.byref(config)))
    return comm
""",
)
all_reduce, barrier, new_group = c10d["all_reduce"], c10d["barrier"], c10d["new_group"]
unshard = library(f"{PACKAGES}/torch/distributed/fsdp/group.py", "def unshard(comm): all_reduce(comm, 8)")[
    "unshard"
]
compiled = library(f"/cache/ck/ck{'2u22z4bgot' * 5}.py", "def call(comm): all_reduce(comm, 4)")["call"]
engine = library(
    f"{PACKAGES}/torch/autograd/graph.py",
    """
import threading
def _engine_run_backward(work):
    global worker, requests, done
    if "worker" not in globals():
        requests, done = queue.SimpleQueue(), queue.SimpleQueue()
        worker = threading.Thread(target=serve, daemon=True)
        worker.start()
    requests.put(work); done.get()
def serve():
    ctypes.CDLL(None).prctl(15, b"pt_autograd_0")
    use_gpu()
    while True:
        for hook, *arguments in requests.get():
            hook(*arguments)
        done.put(None)
""",
)["_engine_run_backward"]
trainer = library(
    f"{PACKAGES}/trainers/loop.py", "def train(comm): save(comm)\ndef save(comm): barrier(comm)"
)


def synchronize():
    check(cuda.cuCtxSynchronize())


def load_batch():
    queue.Queue().get()


def learn(shards):
    engine([(unshard, shards), (all_reduce, shards, 16), (unshard, shards), (all_reduce, shards, 16)])


def scatter_weights(comm):
    """As DTensor does. These sends do not make a pipeline of the group."""
    call = nccl.ncclRecv if RANK % 2 else nccl.ncclSend
    check(call(memory, ctypes.c_size_t(4), FLOAT32, 1 - RANK % 2, comm, None))


def sharded(world):
    shards = new_group(world, RANK % 2, "mesh_shards", b"17")
    tensors = new_group(world, RANK // 2, "undefined")
    compiled(tensors)
    scatter_weights(tensors)
    wait_at("start")
    for step in range(6):
        for _ in range(2):
            unshard(shards)
        compiled(tensors)
        if IS_CULPRIT and step == 3:
            if FAULT == "skips_backward":
                continue
            if FAULT == "late_for_backward":
                load_batch()
        if step == 3 and FAULT == "late_for_forward":
            load_batch() if IS_CULPRIT else compiled(tensors)
            synchronize()
        learn(shards)
        if FAULT != "skips_backward":
            synchronize()


def allocate():
    raise OutOfMemoryError("a secret")


def plain(world):
    wait_at("start")
    for step in range(6):
        if IS_CULPRIT and step == 4:
            if FAULT in ("raises", "raises_and_leaves"):
                allocate()
            if FAULT == "extra_metric":
                report_metric(world)
        if FAULT == "a_line_for_each_rank":
            all_reduce(world, 2) if RANK == 0 else report_metric(world)
            if IS_CULPRIT and step == 4:
                load_batch()
        all_reduce(world, 2)
        synchronize()


def report_metric(world):
    all_reduce(world, 2)


def write_checkpoint(world):
    use_gpu()
    all_reduce(world, 32)


def racing(world):
    wait_at("start")
    with ThreadPoolExecutor() as pool:
        if IS_CULPRIT:
            pool.submit(write_checkpoint, world).result()
        barrier(world)
        if not IS_CULPRIT:
            pool.submit(write_checkpoint, world).result()


def exchange(comm):
    check(nccl.ncclGroupStart())
    for peer in range(WORLD_SIZE):
        for call in (nccl.ncclSend, nccl.ncclRecv):
            check(call(memory, ctypes.c_size_t(4), FLOAT32, peer, comm, None))
    check(nccl.ncclGroupEnd())


def experts(world):
    group = new_group(world, 0, "undefined", b"experts")
    exchange(group)
    synchronize()
    wait_at("start")
    if not IS_CULPRIT:
        exchange(group)
    elif FAULT == "late_for_the_exchange":
        load_batch()
    all_reduce(world, 2)


def under_a_trainer(world):
    wait_at("start")
    load_batch() if IS_CULPRIT else trainer["train"](world)


def main():
    use_gpu()
    check(cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(1024)))
    world = join()
    all_reduce(world, 2)
    synchronize()
    try:
        globals()[os.environ["LOOP"]](world)
    finally:
        if FAULT == "raises":
            barrier(world)
        if FAULT == "raises_and_leaves":
            nccl.ncclCommAbort(world)
        else:
            synchronize()
    with contextlib.suppress(EOFError):
        wait_at("end")


main()
