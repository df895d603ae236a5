#include "tests/jobs/kit.h"

#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

#include "dump/format/names.h"
#include "tests/sim/controls.h"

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

std::string option(const std::string& name) {
  const char* value = std::getenv(("JOB_" + name).c_str());
  return value != nullptr ? value : "";
}

void require_simulation() {
  if (sim_stop_network == nullptr) throw std::runtime_error("this job needs the simulation");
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

void keep_busy(CUstream stream, std::chrono::milliseconds time) {
  const auto sleep = [](void* data) {
    std::this_thread::sleep_for(std::chrono::milliseconds(reinterpret_cast<intptr_t>(data)));
  };
  check(cuLaunchHostFunc(stream, sleep, reinterpret_cast<void*>(time.count())));
}

CUstream new_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void publish_id(const std::string& name, const ncclUniqueId& id) {
  const std::string file = setting("JOB_DIR") + "/" + name + ".id";
  std::ofstream(file + ".new", std::ios::binary).write(id.internal, sizeof id.internal);
  std::filesystem::rename(file + ".new", file);
}

ncclUniqueId fetch_id(const std::string& name) {
  const std::string file = setting("JOB_DIR") + "/" + name + ".id";
  ncclUniqueId id{};
  while (!std::ifstream(file, std::ios::binary).read(id.internal, sizeof id.internal)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return id;
}

Rank Rank::alone() { return alone(std::stoi(setting("RANK")), std::stoi(setting("WORLD_SIZE"))); }

Rank Rank::alone(int rank, int ranks) {
  Rank self{.rank = rank, .ranks = ranks, .culprit = setting("CULPRIT") == std::to_string(rank)};
  use_gpu(rank);
  self.stream = new_stream();
  self.input = upload(std::vector(kCount * ranks, static_cast<float>(rank + 1)));
  self.output = upload(std::vector(kCount * ranks, 0.0F));
  check(cuCtxSynchronize());
  return self;
}

Rank Rank::join(const std::string& name) const {
  if (rank == 0) {
    ncclUniqueId id{};
    check(ncclGetUniqueId(&id));
    publish_id(name, id);
  }
  Rank member = *this;
  if (option("NONBLOCKING").empty()) {
    check(ncclCommInitRank(&member.comm, ranks, fetch_id(name), rank));
  } else {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    member.await(ncclCommInitRankConfig(&member.comm, ranks, fetch_id(name), rank, &config));
  }
  return member;
}

void Rank::await(ncclResult_t result, std::source_location call) const {
  while (result == ncclInProgress) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    check(ncclCommGetAsyncError(comm, &result), call);
  }
  check(result, call);
}

void Rank::all_reduce(size_t count, ncclDataType_t type) const {
  await(ncclAllReduce(input, output, count, type, ncclSum, comm, stream));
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
