// Times real NCCL on one GPU with and without the preloaded library, in one process.
#include "tools/benchmarks/exchange.h"

namespace hangtrace::bench {
namespace {

// The last two parts are left out if they get no time.
void run(double blocking_seconds, double burst_seconds, double graph_seconds) {
  constexpr int kBurst = 1000;
  const Exchange exchange;
  const auto plain = [&] { exchange.issue(Route::Direct); };
  const auto traced = [&] { exchange.issue(Route::Traced); };
  stay_on_this_core();

  const WatchdogCpu cpu;
  alternate(
      {{"blocking_plain", exchange.waited_for(plain)}, {"blocking_traced", exchange.waited_for(traced)}},
      Exchange::kBlocking, blocking_seconds);
  if (burst_seconds > 0) {
    alternate({{"burst_plain", exchange.waited_for(plain, kBurst)},
               {"burst_traced", exchange.waited_for(traced, kBurst)}},
              {.operations_per_run = kBurst}, burst_seconds);
  }
  for (const auto& [thread, percent] : cpu.percents()) report("watchdog_" + thread, {percent});

  // Last, because from now on the communicator's eager operations all have kernel marks.
  if (graph_seconds > 0) {
    const Kernels kernels(exchange.stream());
    const auto compare = [&](const std::string& name, bool spaced, int pairs) {
      const auto replayed = [&](Route route) {
        return exchange.replayed([&] {
          if (spaced) kernels.ordinary();
          exchange.issue(route, pairs);
        });
      };
      alternate({{name + "_plain", replayed(Route::Direct)}, {name + "_traced", replayed(Route::Traced)}},
                Exchange::kReplayed, graph_seconds);
    };
    compare("graph", false, 1);
    compare("spaced", true, 1);
    compare("wide", true, 64);
  }
}

}  // namespace
}  // namespace hangtrace::bench

int main(int argc, char** argv) {
  return hangtrace::bench::run_with_numbers(
      argc, argv, {"BLOCKING_SECONDS", "BURST_SECONDS", "GRAPH_SECONDS"},
      [](const std::vector<double>& seconds) { hangtrace::bench::run(seconds[0], seconds[1], seconds[2]); });
}
