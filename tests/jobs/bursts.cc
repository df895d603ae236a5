// Jobs that issue operations faster than kernels can mark them, and one that overlaps compute with them.
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <thread>

#include "tests/jobs/graph.h"
#include "tests/jobs/kit.h"
#include "tests/sim/controls.h"

// The simulation runs no kernels but the library's, and lacks these.
#pragma weak cuLaunchKernel
#pragma weak cuMemHostAlloc

namespace hangtrace::jobs {
namespace {

constexpr int kBurst = 100'000;

void exchange(const Rank& self, bool with_peers) {
  check(ncclGroupStart());
  check(ncclSend(self.input, 2, ncclFloat32, self.rank, self.comm, self.stream));
  check(ncclRecv(self.output + kCount, 2, ncclFloat32, self.rank, self.comm, self.stream));
  if (with_peers) self.pass_along_ring();
  check(ncclGroupEnd());
}

// Real NCCL moves data between hosts on a thread that NCCL_SET_THREAD_NAME=1 names.
void stop_network() {
  if (sim_stop_network != nullptr) {
    sim_stop_network(true);
    return;
  }
  (void)std::signal(SIGUSR2, [](int /*signal*/) {
    for (;;) pause();  // NOLINT(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): pause is signal-safe.
  });
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    if (name.starts_with("NCCL Progress"))
      syscall(SYS_tgkill, getpid(), std::stoi(task.path().filename()), SIGUSR2);
  }
}

// Exchange 50001 alone involves the peers. With JOB_FAULT=gpu the culprit's stream stops just before it,
// and otherwise its network does.
void stalls_in_a_burst(const Rank& self) {
  exchange(self, true);
  self.warm_up();
  for (int number = 2; number <= kBurst; ++number) {
    const bool middle = number == kBurst / 2 + 1;
    if (middle && self.culprit && option("FAULT") == "gpu") stall(self.stream);
    if (middle && self.culprit && option("FAULT") == "network") {
      if (sim_stop_network != nullptr) self.synchronize();
      stop_network();
    }
    exchange(self, middle);
  }
  self.synchronize();
}

constexpr const char* kSetFlag = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry set_flag(.param .u64 flag) {
  .reg .b64 %address;
  ld.param.u64 %address, [flag];
  st.u32 [%address], 1;
  ret;
})";

// Says whether a kernel on another stream ran while an AllReduce waited for the culprit. JOB_BURST=1 first
// spends the budget for kernel marks. JOB_FOLLOW=1 puts a plain kernel behind the AllReduce. With
// JOB_GRAPH=alone the AllReduce is replayed from a graph, and with JOB_GRAPH=branch the other kernel is a
// branch of that graph.
void overlaps_compute(const Rank& self) {
  if (cuLaunchKernel == nullptr) throw std::runtime_error("this job needs a GPU");
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  void* pinned = nullptr;
  check(cuModuleLoadData(&module, kSetFlag));
  check(cuModuleGetFunction(&kernel, module, "set_flag"));
  check(cuMemHostAlloc(&pinned, 2 * sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP));
  volatile int* flags = static_cast<int*>(pinned);
  const auto set = [&](volatile int* flag, CUstream stream) {
    void* arguments[] = {static_cast<void*>(&flag)};
    *flag = 0;
    check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  };
  CUstream compute = new_stream();
  set(flags, compute);
  exchange(self, false);
  self.warm_up();
  const bool branch = option("GRAPH") == "branch";
  const auto collective = [&] {
    if (branch) order(self.stream, compute);
    self.all_reduce();
    if (option("FOLLOW") == "1") set(flags + 1, self.stream);
    if (branch) set(flags, compute);
    if (branch) order(compute, self.stream);
  };
  std::optional<Graph> graph;
  if (!option("GRAPH").empty()) graph.emplace(self.stream, collective);
  self.load_batch();
  for (int i = 0; i < (option("BURST") == "1" ? 50 : 0); ++i) exchange(self, false);
  graph ? graph->replay() : collective();
  if (!branch) set(flags, compute);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  say(*flags != 0 ? "overlapped" : "serialised");
  wait_at("end");
  self.say_result("AllReduce");
}

// Each collective's arguments follow from its position, so a record that mixes two of them shows.
[[noreturn]] void counts_for_ever(const Rank& self) {
  for (size_t position = 1;; ++position) {
    const size_t count = 1 + position % 61;
    const ncclDataType_t type = position % 2 == 0 ? ncclFloat32 : ncclInt32;
    if (position % 3 == 0) {
      check(ncclAllGather(self.input, self.output, count, type, self.comm, self.stream));
    } else {
      self.all_reduce(count, type);
    }
    if (position % 500 != 0) continue;
    ncclComm_t child = nullptr;
    check(ncclCommSplit(self.comm, 0, self.rank, &child, nullptr));
    check(ncclCommDestroy(child));
  }
}

}  // namespace

Jobs burst_jobs() {
  return {{"stalls_in_a_burst", stalls_in_a_burst},
          {"overlaps_compute", overlaps_compute},
          {"counts_for_ever", counts_for_ever}};
}

}  // namespace hangtrace::jobs
