#include "tests/sim/nccl/profiler.h"

#include <dlfcn.h>
#include <nccl.h>

#include "tests/sim/environment.h"

namespace hangtrace::sim::nccl {
namespace {

int event_mask = 0;

const ProfilerPlugin* load_profiler() {
  void* net = dlopen(text_setting("NCCL_NET_PLUGIN", "libnccl-net.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  const std::string name = text_setting("NCCL_PROFILER_PLUGIN", "libnccl-profiler.so");
  if (name == "none") return nullptr;
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) library = net;
  const bool takes_it = library != nullptr && number_setting("SIM_NCCL_VERSION", NCCL_VERSION_CODE) >= 22700;
  return takes_it ? static_cast<ProfilerPlugin*>(dlsym(library, "ncclProfiler_v4")) : nullptr;
}

const ProfilerPlugin* the_profiler() {
  static const ProfilerPlugin* const plugin = load_profiler();
  return plugin;
}

}  // namespace

Profiling::Profiling(uint64_t hash, int nodes, int ranks, int rank) : plugin_(the_profiler()), rank_(rank) {
  if (plugin_ != nullptr) plugin_->init(&context_, &event_mask, nullptr, hash, nodes, ranks, rank, nullptr);
}

Profiling::~Profiling() {
  if (context_ != nullptr) plugin_->finalize(context_);
}

void* Profiling::start(EventDescription event) const {
  void* handle = nullptr;
  event.rank = rank_;
  // Whoever wants an event gets its ancestors too, whose bits are lower.
  if (__atomic_load_n(&event_mask, __ATOMIC_RELAXED) >= event.type) plugin_->start(context_, &handle, &event);
  return handle;
}

void Profiling::record(void* handle, EventState state) const {
  uint64_t bytes = 0;
  if (handle != nullptr) plugin_->record(handle, state, &bytes);
}

void Profiling::stop(void* handle) const {
  if (handle != nullptr) plugin_->stop(handle);
}

}  // namespace hangtrace::sim::nccl
