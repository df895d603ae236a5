#include "device/plugin_gpu.h"

#include <fmt/format.h>

namespace hangtrace::device {
namespace {

// Some devices have few, and the job needs its own.
constexpr uint32_t kMaxPluginEvents = 256;

// The device that the querying thread is on; -1 on the job's threads.
[[gnu::tls_model("initial-exec")]] constinit thread_local int queried_device = -1;

}  // namespace

bool PluginGpu::check(bool succeeded, const char* call) noexcept try {
  if (!succeeded && usable_.exchange(false) && context_lives()) {
    options_.warn(fmt::format("the plugin's {} failed on device {}; tracing goes on with host records only",
                              call, ordinal_));
  }
  return succeeded;
} catch (...) {
  return false;
}

Event PluginGpu::new_event(const Current& /*current*/) noexcept {
  void* event = nullptr;
  if (events_ >= kMaxPluginEvents) return nullptr;
  ++events_;
  return check(options_.plugin->create_event(ordinal_, &event), "create_event") ? static_cast<Event>(event)
                                                                                : nullptr;
}

bool PluginGpu::record(const Current& /*current*/, Event event, Stream stream) noexcept {
  return check(options_.plugin->record_event(ordinal_, stream, event), "record_event");
}

bool PluginGpu::has_fired(const Current& /*current*/, Event event) noexcept {
  const bool fired = options_.plugin->has_fired(ordinal_, event);
  if (fired && queried_device == ordinal_) has_answered_ = true;
  return fired;
}

void PluginGpu::probe(const Current& /*current*/) noexcept {
  if (queried_device != ordinal_ && check(options_.plugin->use_device(ordinal_), "set_device"))
    queried_device = ordinal_;
}

}  // namespace hangtrace::device
