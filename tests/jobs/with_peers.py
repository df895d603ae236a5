"""A rank of PyTorch or MPI that follows the steps in JOB_STEPS. Its NCCL is the simulation."""

import ctypes
import datetime
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

os.environ.setdefault("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", ""))
FOLDER = Path(os.environ["JOB_DIR"])


def load_batch():
    queue.Queue().get()


def read_shard(index):
    if index == 2:
        os.mkfifo(FOLDER / "shard")
        (FOLDER / "shard").read_bytes()
    return index


class Shards:
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return read_shard(index)


def sleep_in_a_worker(_index):
    time.sleep(600)


class Steps:
    def wait(self, place):
        print("waiting at", place, flush=True)
        os.read(0, 1)

    def stuck(self):
        load_batch()

    def sleep(self, seconds):
        time.sleep(float(seconds))

    def setenv(self, assignment):
        os.environ.update([assignment.split("=")])

    def torch(self):
        import torch.distributed

        self.dist, self.tensor = torch.distributed, torch.zeros(1)

    def init(self, seconds="600"):
        self.dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=float(seconds)))
        self.store = self.dist.distributed_c10d._get_default_store()

    def file_store(self):
        self.store = self.dist.FileStore(str(FOLDER / "store"), int(os.environ["WORLD_SIZE"]))

    def barrier(self):
        self.dist.barrier()

    def next_requests(self):
        self.dist.broadcast(self.tensor, 0)

    def get(self, key):
        self.store.get(key)

    def put(self, key):
        self.store.set(key, "")

    def serve(self, way):
        """The followers are nearly always in a wait, and never long in the same one."""
        leads = os.environ["RANK"] == "0"
        for request in range(50):
            time.sleep(0.1 * leads)
            if way == "gloo":
                self.next_requests()
            elif way == "mpi":
                self.world.bcast(request)
            else:
                self.store.set(str(request), "") if leads else self.store.get(str(request))

    def load(self, start):
        from torch.utils.data import DataLoader

        list(DataLoader(Shards(), num_workers=2, multiprocessing_context=start))

    def helper(self):
        look = (
            "import glob, torch; print(*(open(name).read() for name in glob.glob('/proc/self/task/*/comm')))"
        )
        subprocess.run([sys.executable, "-c", look], check=True)

    def spawn(self):
        import torch.multiprocessing

        torch.multiprocessing.spawn(sleep_in_a_worker)

    def fork(self):
        if child := os.fork():
            os.waitpid(child, 0)

    def mpi(self):
        from mpi4py import MPI

        self.world = MPI.COMM_WORLD

    def mpi_recv(self, source):
        self.world.recv(source=int(source))

    def nccl(self):
        import through_ctypes as nccl

        nccl.use_gpu()
        memory = ctypes.c_void_p()
        nccl.check(nccl.cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4)))
        comm = nccl.join()
        self.sum = lambda: nccl.all_reduce(comm, memory)
        self.sum()

    def in_background(self, step):
        threading.Thread(target=self.take, args=[step], daemon=True).start()

    def take(self, step):
        name, *argument = step.split(":", 1)
        getattr(self, name)(*argument)


if __name__ == "__main__":
    steps = Steps()
    for each in os.environ.get("JOB_STEPS_" + os.environ["RANK"], "").split():
        steps.take(each)
