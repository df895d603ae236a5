// Splits the library's cost into steps, by making its driver calls and launching its kernels around untraced
// operations. The preloaded library has HANGTRACE_MARKS=off, and supplies the host records alone.
#include <array>

#include "tools/benchmarks/exchange.h"

namespace hangtrace::bench {
namespace {

using Work = Exchange::Work;

// The memory that marks write.
struct Written {
  live::Track tracks[2];  // the send's and the receive's
  live::RingEntry entry;
  uint64_t progress;
};

// Memory is pinned by the page.
struct alignas(4096) Pages : Written {};

class Profile {
 public:
  Profile() {
    CUdeviceptr address = 0;
    check(cuMemHostRegister(host_, sizeof(Pages), CU_MEMHOSTREGISTER_DEVICEMAP));
    check(cuMemHostGetDevicePointer(&address, host_, 0));
    pinned_ = std::bit_cast<Written*>(address);
    for (CUevent& event : events_) check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    exchange_.wait();
  }

  // Each step is added to the untraced operation on its own.
  void eager(double seconds) {
    const auto blocking = [&](const Work& before, const Work& after) {
      return exchange_.waited_for(between(before, after));
    };
    const Work context = [] {
      CUcontext current = nullptr;
      check(cuCtxGetCurrent(&current));
    };
    const Work queries = [&] {
      CUstreamCaptureStatus status{};
      context();
      check(cuStreamIsCapturing(exchange_.stream(), &status));
      context();
    };
    size_t recorded = 0;
    const Work event = [&] {
      check(cuEventRecord(events_[recorded++ % events_.size()], exchange_.stream()));
    };
    alternate({{"eager_plain", blocking(nothing, nothing)},
               {"eager_records", exchange_.waited_for([&] { exchange_.issue(Route::Traced); })},
               {"eager_queries", blocking(queries, context)},
               {"eager_events", blocking(event, event)},
               {"eager_kernels", blocking(mark(), mark())}},
              {.lead_in = 16, .runs = 100}, seconds);
  }

  // Each step does more of what a mark in a graph does.
  void in_a_graph(double seconds) {
    const auto replayed = [&](const Work& before, const Work& after) {
      return exchange_.replayed(between(before, after));
    };
    const Work storing = mark(Kernels::Launch::Plain);
    const Work ordinary = [&] { kernels_.ordinary(); };
    alternate({{"graph_plain", replayed(nothing, nothing)},
               {"graph_empty", replayed(ordinary, ordinary)},
               {"graph_stores", replayed(storing, storing)},
               {"graph_counters", replayed(count(on_gpu_, false), count(on_gpu_, true))},
               {"graph_whole", replayed(count(pinned_, false), count(pinned_, true))}},
              Exchange::kReplayed, seconds);
    report("graph_overlapped",
           {static_cast<double>(host_->tracks[0].overlapped + host_->tracks[1].overlapped)});
  }

 private:
  static void nothing() {}

  [[nodiscard]] Work between(const Work& before, const Work& after) const {
    return [this, before, after] {
      before();
      exchange_.issue(Route::Direct);
      after();
    };
  }

  [[nodiscard]] Work mark(Kernels::Launch how = Kernels::Launch::Dependent) const {
    return [this, how] { kernels_.mark({&on_gpu_->entry, &pinned_->entry, &pinned_->progress, 1, 1}, how); };
  }

  [[nodiscard]] Work count(Written* written, bool closing) const {
    device::Count launch{.counters = counters_, .tracks = written->tracks, .closing = closing, .last = true};
    for (const uint16_t track : {0, 1})
      launch.operations[track] = {.signature = 1U + track,
                                  .track = track,
                                  .counter = track,
                                  .first = static_cast<uint8_t>(track),
                                  .run = 1};
    return [this, launch] { kernels_.count(launch, 2); };
  }

  Exchange exchange_;
  Kernels kernels_{exchange_.stream()};
  device::Counter* counters_ = zeros_on_gpu<device::Counter>(2, exchange_.stream());
  Written* on_gpu_ = zeros_on_gpu<Written>(1, exchange_.stream());
  Pages* host_ = new Pages{};  // stays pinned until the process ends
  Written* pinned_ = nullptr;
  std::array<CUevent, 256> events_{};  // about as many as a lane goes through between kernel marks
};

}  // namespace
}  // namespace hangtrace::bench

int main(int argc, char** argv) {
  return hangtrace::bench::run_with_numbers(argc, argv, {"EAGER_SECONDS", "GRAPH_SECONDS"},
                                            [](const std::vector<double>& seconds) {
                                              hangtrace::bench::Profile profile;
                                              hangtrace::bench::stay_on_this_core();
                                              profile.eager(seconds[0]);
                                              profile.in_a_graph(seconds[1]);
                                            });
}
