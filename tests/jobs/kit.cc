#include "tests/jobs/kit.h"

#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

namespace hangtrace::jobs {
namespace {

std::string setting(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw std::runtime_error(name + " is not set");
  return value;
}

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

ncclUniqueId share_id(int rank) {
  const std::string file = setting("JOB_DIR") + "/nccl-id";
  ncclUniqueId id{};
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    std::ofstream(file + ".new", std::ios::binary).write(id.internal, sizeof id.internal);
    std::filesystem::rename(file + ".new", file);
  }
  while (!std::ifstream(file, std::ios::binary).read(id.internal, sizeof id.internal)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return id;
}

float* upload(const std::vector<float>& values) {
  CUdeviceptr memory = 0;
  check(cuMemAlloc(&memory, values.size() * sizeof(float)));
  check(cuMemcpyHtoD(memory, values.data(), values.size() * sizeof(float)));
  return std::bit_cast<float*>(memory);
}

}  // namespace

void check(int result, std::source_location call) {
  if (result == 0) return;
  throw std::runtime_error("error " + std::to_string(result) + " at " + call.file_name() + ":" +
                           std::to_string(call.line()));
}

void say(const std::string& line) { std::cout << line << '\n' << std::flush; }

void wait_at(const std::string& name) {
  say("waiting at " + name);
  char byte = 0;
  if (read(STDIN_FILENO, &byte, 1) != 1) throw std::runtime_error("no input at " + name);
}

void stall(CUstream stream) {
  const auto never_return = [](void* /*data*/) {
    for (;;) pause();
  };
  check(cuLaunchHostFunc(stream, never_return, nullptr));
}

CUstream new_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

Rank Rank::join() {
  Rank self{.rank = std::stoi(setting("RANK")), .ranks = std::stoi(setting("WORLD_SIZE"))};
  self.culprit = setting("CULPRIT") == setting("RANK");
  use_gpu(self.rank);
  self.stream = new_stream();
  self.input = upload(std::vector(kCount * self.ranks, static_cast<float>(self.rank + 1)));
  self.output = upload(std::vector(kCount * self.ranks, 0.0F));
  check(cuCtxSynchronize());
  check(ncclCommInitRank(&self.comm, self.ranks, share_id(self.rank), self.rank));
  return self;
}

void Rank::all_reduce() const {
  check(ncclAllReduce(input, output, kCount, ncclFloat32, ncclSum, comm, stream));
}

void Rank::pass_along_ring() const {
  check(ncclRecv(output, kCount, ncclFloat32, (rank + ranks - 1) % ranks, comm, stream));
  check(ncclSend(input, kCount, ncclFloat32, (rank + 1) % ranks, comm, stream));
}

void Rank::synchronize() const { check(cuStreamSynchronize(stream)); }

void Rank::say_result(const std::string& label) const {
  synchronize();
  float first = 0;
  check(cuMemcpyDtoH(&first, std::bit_cast<CUdeviceptr>(output), sizeof first));
  say(label + " " + std::to_string(static_cast<int>(first)));
}

void Rank::warm_up() const {
  all_reduce();
  synchronize();
  wait_at("start");
}

void Rank::load_batch() const {
  if (culprit) wait_at("load_batch");
}

}  // namespace hangtrace::jobs
