// Measures a wrapped call against an NCCL that does nothing. host.py loads this library, so that the calls
// have Python frames above them.
#include <benchmark/benchmark.h>
#include <execinfo.h>
#include <nccl.h>

#include <array>

#include "tools/benchmarks/measure.h"
#include "tools/benchmarks/null_nccl.h"
#include "tools/benchmarks/witness.h"

namespace hangtrace::bench {
namespace {

constexpr int kNativeFrames = 40;

template <class Work>
[[gnu::noinline]] void at_depth(const Work& work) {  // NOLINT(misc-no-recursion): the depth is the point.
  std::array<void*, kNativeFrames> frames{};
  if (backtrace(frames.data(), kNativeFrames) < kNativeFrames) {
    at_depth(work);
  } else {
    work();
  }
  benchmark::DoNotOptimize(frames);
}

[[gnu::noinline]] void call(decltype(&ncclAllReduce) all_reduce, ncclComm_t comm, uint64_t times) {
  for (uint64_t i = 0; i < times; ++i) all_reduce(nullptr, nullptr, 2, ncclFloat32, ncclSum, comm, nullptr);
}

void time_calls(benchmark::State& state, decltype(&ncclAllReduce) all_reduce) {
  constexpr int kBatch = 1000;
  ncclComm_t comm = new_communicator();
  at_depth([&] {
    while (state.KeepRunningBatch(kBatch)) call(all_reduce, comm, kBatch);
  });
  ncclCommDestroy(comm);
}

class Lines : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs)
      fmt::print("{}_ns {}\n", run.run_name.function_name, run.GetAdjustedCPUTime());
  }
};

}  // namespace

extern "C" void time_wrapped_calls() {
  benchmark::RegisterBenchmark("plain", time_calls, pncclAllReduce);
  benchmark::RegisterBenchmark("traced", time_calls, ncclAllReduce);
  benchmark::RegisterBenchmark("two_threads", time_calls, ncclAllReduce)->Threads(2);
  Lines lines;
  benchmark::RunSpecifiedBenchmarks(&lines);
  std::fflush(stdout);
}

extern "C" void count_side_effects() {
  ncclComm_t comm = new_communicator();
  SideEffects seen;
  at_depth([&] { seen = witness([&] { call(ncclAllReduce, comm, 100'000); }); });
  fmt::print("allocations {}\nsystem_calls {}\n", seen.allocations, seen.system_calls);
  std::fflush(stdout);
  ncclCommDestroy(comm);
}

// Prints what the process has gained after a tenth of the work, and after all of it.
extern "C" void measure_memory(uint64_t operations, uint64_t communicators) {
  const double before = resident_mib();
  ncclComm_t world = new_communicator();
  for (uint64_t made = 1; made <= communicators; ++made) {
    ncclComm_t comm = new_communicator();
    call(ncclAllReduce, comm, operations / communicators);
    ncclCommDestroy(comm);
    if (made == communicators / 10) fmt::print("early_mib {}\n", resident_mib() - before);
  }
  fmt::print("late_mib {}\n", resident_mib() - before);
  std::fflush(stdout);
  ncclCommDestroy(world);
}

}  // namespace hangtrace::bench
