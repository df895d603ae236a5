// A user's own profiler plugin, which says at the end what it was told.
#include <atomic>
#include <cstdio>

#include "tests/sim/nccl/profiler.h"

namespace hangtrace::sim::nccl {
namespace {

std::atomic<int> starts[32];
std::atomic<int> states[32];
std::atomic<int> stops;

int init(void** context, int* mask, const char* /*name*/, uint64_t /*hash*/, int /*nodes*/, int /*ranks*/,
         int /*rank*/, void* /*log*/) {
  *context = &stops;
  *mask = kProxyStepEvent;
  return 0;
}

int start(void* /*context*/, void** handle, EventDescription* event) {
  ++starts[event->type];
  *handle = &stops;
  return 0;
}

int stop(void* handle) {
  ++*static_cast<std::atomic<int>*>(handle);
  return 0;
}

int record(void* /*handle*/, EventState state, void* /*arguments*/) {
  // That one repeats as often as the network declines.
  if (state != kSendPeerWait) ++states[state];
  return 0;
}

int finalize(void* /*context*/) {
  std::printf("profiler: %d stops", stops.load());
  for (int kind = 0; kind < 32; ++kind) std::printf(" %d/%d", starts[kind].load(), states[kind].load());
  std::puts("");
  return 0;
}

}  // namespace

extern "C" const ProfilerPlugin ncclProfiler_v4{"user's", init, start, stop, record, finalize};

}  // namespace hangtrace::sim::nccl
