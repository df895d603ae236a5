// The library's profiler plugin, with a switch. NCCL calls the library's own functions for every event.
#include <dlfcn.h>

#include <mutex>
#include <set>

#include "shim/nccl/profiler.h"

using hangtrace::nccl::Profiler;
using hangtrace::nccl::ProfilerEvent;

namespace {

const Profiler& counter = *static_cast<const Profiler*>(
    dlsym(dlopen("libhangtrace.so", RTLD_LAZY | RTLD_NOLOAD), hangtrace::nccl::kProfilerSymbol));

std::mutex mutex;
std::set<int*> masks;  // one for each copy of NCCL

int note_mask(void** context, int* mask, const char* name, uint64_t hash, int nodes, int size, int rank,
              void* log) {
  const std::lock_guard lock(mutex);
  if (nodes > 1) masks.insert(mask);
  return counter.init(context, mask, name, hash, nodes, size, rank, log);
}

}  // namespace

extern "C" const Profiler ncclProfiler_v4{"switch",     note_mask,      counter.start,
                                          counter.stop, counter.change, counter.finalize};

// Takes effect with NCCL's next call. Returns how many copies of NCCL it has switched.
extern "C" size_t switch_links(bool on) {
  for (int* mask : masks)
    __atomic_store_n(mask, on ? ProfilerEvent::ProxyOperation | ProfilerEvent::ProxyStep : 0,
                     __ATOMIC_RELAXED);
  return masks.size();
}
