"""A rank that reaches NCCL by dlopen and dlsym, as JAX does. It takes the settings that kit.h describes."""

import ctypes
import os
import time
from pathlib import Path

RANK = int(os.environ["RANK"])
FLOAT32 = 7
SUM = 0

cuda = ctypes.CDLL("libcuda.so.1")
nccl = ctypes.CDLL("libnccl.so.2")


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


def check(result: int) -> None:
    if result != 0:
        raise RuntimeError(f"error {result}")


def wait_at(name: str) -> None:
    print("waiting at", name, flush=True)
    if not os.read(0, 1):
        raise EOFError(f"no input at {name}")


def use_gpu() -> None:
    gpus, context = ctypes.c_int(), ctypes.c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDeviceGetCount(ctypes.byref(gpus)))
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), RANK % gpus.value))
    check(cuda.cuCtxSetCurrent(context))


def join() -> ctypes.c_void_p:
    file = Path(os.environ["JOB_DIR"], "nccl-id")
    if RANK == 0:
        unique_id = UniqueId()
        check(nccl.ncclGetUniqueId(ctypes.byref(unique_id)))
        file.with_suffix(".new").write_bytes(bytes(unique_id))
        file.with_suffix(".new").rename(file)
    while not file.exists():
        time.sleep(0.005)
    comm = ctypes.c_void_p()
    unique_id = UniqueId.from_buffer_copy(file.read_bytes())
    check(nccl.ncclCommInitRank(ctypes.byref(comm), int(os.environ["WORLD_SIZE"]), unique_id, RANK))
    return comm


def all_reduce(comm: ctypes.c_void_p, memory: ctypes.c_void_p) -> float:
    value = ctypes.c_float(RANK + 1)
    size = ctypes.c_size_t(ctypes.sizeof(value))
    check(cuda.cuMemcpyHtoD_v2(memory, ctypes.byref(value), size))
    check(nccl.ncclAllReduce(memory, memory, ctypes.c_size_t(1), FLOAT32, SUM, comm, None))
    check(cuda.cuMemcpyDtoH_v2(ctypes.byref(value), memory, size))
    return value.value


def main() -> None:
    use_gpu()
    memory = ctypes.c_void_p()
    check(cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(ctypes.sizeof(ctypes.c_float))))
    comm = join()
    all_reduce(comm, memory)
    wait_at("start")
    if os.environ["CULPRIT"] == os.environ["RANK"]:
        wait_at("load_batch")
    print("AllReduce", int(all_reduce(comm, memory)), flush=True)
    check(nccl.ncclCommDestroy(comm))


if __name__ == "__main__":
    main()
