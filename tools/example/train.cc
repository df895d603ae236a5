// One rank of a toy data-parallel job: read a batch, all-reduce it, repeat. It knows nothing of hangtrace.
//
//   RANK=R WORLD_SIZE=N train ID_FILE < BATCHES
//
// A rank whose input stalls blocks in load_batch(), and the others wait for it in AllReduce.
#include <cuda.h>
#include <nccl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <source_location>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

using namespace std::chrono_literals;
using Batch = std::array<float, 256>;

// CUDA and NCCL both return zero for success.
void check(int result, std::source_location call = std::source_location::current()) {
  if (result == 0) return;
  throw std::runtime_error("error " + std::to_string(result) + " at line " + std::to_string(call.line()));
}

int setting(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw std::runtime_error(name + " is not set");
  return std::stoi(value);
}

// Ranks share GPUs when there are too few.
void use_gpu(int rank) {
  int gpus = 0;
  CUdevice device{};
  CUcontext context{};
  check(cuInit(0));
  check(cuDeviceGetCount(&gpus));
  check(cuDeviceGet(&device, rank % gpus));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
}

// Rank 0 makes the id and passes it on in a file, renamed into place so that no reader sees half of it.
ncclUniqueId share_id(int rank, const std::string& file) {
  ncclUniqueId id{};
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    std::ofstream(file + ".new", std::ios::binary).write(id.internal, sizeof id.internal);
    std::filesystem::rename(file + ".new", file);
  } else {
    while (!std::ifstream(file, std::ios::binary).read(id.internal, sizeof id.internal)) {
      std::this_thread::sleep_for(10ms);
    }
  }
  return id;
}

// False at the end of the input. Not inlined, so that it has a frame of its own in the report.
[[gnu::noinline]] bool load_batch(Batch& batch) {
  auto* bytes = reinterpret_cast<char*>(batch.data());
  for (size_t filled = 0; filled < sizeof batch;) {
    const ssize_t got = read(STDIN_FILENO, bytes + filled, sizeof batch - filled);
    if (got <= 0) return false;
    filled += got;
  }
  return true;
}

[[gnu::noinline]] void train(int rank, ncclComm_t communicator) {
  Batch batch{};
  CUstream stream{};
  CUdeviceptr memory{};
  check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  check(cuMemAlloc(&memory, sizeof batch));
  auto* gradients = reinterpret_cast<float*>(memory);

  for (int step = 1; load_batch(batch); ++step) {
    check(cuMemcpyHtoD(memory, batch.data(), sizeof batch));
    check(ncclAllReduce(gradients, gradients, batch.size(), ncclFloat, ncclSum, communicator, stream));
    check(cuStreamSynchronize(stream));
    std::cout << "rank " << rank << " finished step " << step << '\n' << std::flush;
  }

  check(cuMemFree(memory));
  check(cuStreamDestroy(stream));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: RANK=R WORLD_SIZE=N train ID_FILE < BATCHES");
  const int rank = setting("RANK");
  use_gpu(rank);

  ncclComm_t communicator{};
  check(ncclCommInitRank(&communicator, setting("WORLD_SIZE"), share_id(rank, argv[1]), rank));
  train(rank, communicator);
  check(ncclCommDestroy(communicator));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "train: " << error.what() << '\n';
  return 1;
}
