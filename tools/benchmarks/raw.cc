// Measures real NCCL on one GPU with and without the preloaded library, in one process: NCCL's pnccl*
// aliases bypass the library. Prints one "name value" per line.
#include <cuda.h>
#include <fmt/format.h>
#include <nccl.h>

#include <bit>
#include <source_location>
#include <stdexcept>

#include "tools/benchmarks/measure.h"

// The simulated driver, which this links against, lacks it.
#pragma weak cuMemGetInfo_v2

namespace hangtrace::bench {
namespace {

constexpr int kPerGraph = 64;

void check(int result, std::source_location call = std::source_location::current()) {
  if (result != 0) throw std::runtime_error(fmt::format("error {} at line {}", result, call.line()));
}

// Eight bytes to itself, which launches a real NCCL kernel.
struct Exchange {
  bool traced;
  CUstream stream;
  char* buffer;
  ncclComm_t comm = nullptr;

  void connect() {
    const int device = 0;
    check((traced ? ncclCommInitAll : pncclCommInitAll)(&comm, 1, &device));
    for (int warm = 0; warm < 1000; ++warm) issue();
    check(cuStreamSynchronize(stream));
  }

  void issue() const {
    check((traced ? ncclGroupStart : pncclGroupStart)());
    check((traced ? ncclSend : pncclSend)(buffer, 8, ncclChar, 0, comm, stream));
    check((traced ? ncclRecv : pncclRecv)(buffer + 2048, 8, ncclChar, 0, comm, stream));
    check((traced ? ncclGroupEnd : pncclGroupEnd)());
  }

  [[nodiscard]] CUgraphExec capture() const {
    CUgraph graph = nullptr;
    CUgraphExec ready = nullptr;
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < kPerGraph; ++i) issue();
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiate(&ready, graph, 0));
    return ready;
  }
};

double free_gpu_mib() {
  size_t free = 0;
  size_t total = 0;
  check(cuMemGetInfo(&free, &total));
  return static_cast<double>(free) / (1 << 20);
}

void run(double seconds) {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuMemAlloc(&memory, 4096));
  Exchange first{false, stream, std::bit_cast<char*>(memory)};
  Exchange second = first;
  Exchange traced = first;
  traced.traced = true;

  // What one more communicator takes, without the library and then with it.
  first.connect();
  const double host_between = resident_mib();
  const double gpu_between = free_gpu_mib();
  second.connect();
  const double gpu_before = free_gpu_mib();
  const double host_before = resident_mib();
  traced.connect();

  // Both sides use one communicator, since two differ by more than the library costs.
  Exchange plain = traced;
  plain.traced = false;
  const auto blocking = [&](const Exchange& exchange) {
    return [&] {
      exchange.issue();
      check(cuStreamSynchronize(stream));
    };
  };
  const auto burst = [&](const Exchange& exchange) {
    return [&] {
      for (int i = 0; i < 2000; ++i) exchange.issue();
      check(cuStreamSynchronize(stream));
    };
  };
  const WatchdogCpu cpu;
  report("blocking", alternate(blocking(plain), blocking(traced), 2000, seconds));
  report("queued", alternate(burst(plain), burst(traced), 1, seconds / 8).per(2000));
  fmt::print("watchdog_percent {}\n", cpu.percent());
  fmt::print("host_mib {}\n", resident_mib() - host_before - (host_before - host_between));
  fmt::print("gpu_mib {}\n", gpu_before - free_gpu_mib() - (gpu_between - gpu_before));

  const auto replay = [&](CUgraphExec graph) {
    return [&stream, graph] {
      for (int i = 0; i < 8; ++i) check(cuGraphLaunch(graph, stream));
      check(cuStreamSynchronize(stream));
    };
  };
  report("graph",
         alternate(replay(plain.capture()), replay(traced.capture()), 4, seconds / 8).per(8 * kPerGraph));
}

}  // namespace
}  // namespace hangtrace::bench

int main(int argc, char** argv) try {
  hangtrace::bench::run(argc > 1 ? std::stod(argv[1]) : 16);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "raw: %s\n", error.what());
  return 1;
}
