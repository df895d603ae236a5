// A device that has events and nothing else.
#pragma once

#include "device/gpu.h"

namespace hangtrace::device {

class PluginGpu final : public Gpu {
 public:
  using Gpu::Gpu;

  bool context_lives() noexcept override { return options_.plugin->is_open(); }
  Event new_event(const Current& current) noexcept override;
  bool record(const Current& current, Event event, Stream stream) noexcept override;
  bool has_fired(const Current& current, Event event) noexcept override;
  void probe(const Current& current) noexcept override;
  // A query that fails looks like an event that has not fired, and a plugin may answer only the job's
  // threads.
  [[nodiscard]] bool answers_queries() const noexcept override { return has_answered_; }

 private:
  bool check(bool succeeded, const char* call) noexcept;

  std::atomic<bool> has_answered_{false};
};

}  // namespace hangtrace::device
