// The process's sign of life, and its notes of when the GPU last moved.
#pragma once

#include <mutex>

#include "dump/live/links.h"
#include "dump/live/reader.h"

namespace hangtrace {

// Thread-safe. Touches only the live file.
class Pulse {
 public:
  explicit Pulse(live::View view) : view_(view) {}

  void beat() noexcept;
  // Changes whenever the process makes a call, its GPUs get further, or a long wait outside NCCL begins or
  // ends.
  [[nodiscard]] uint64_t progress() const noexcept;
  // This process as it is now.
  Snapshot snapshot(live::Depth depth);
  [[nodiscard]] live::View view() const noexcept { return view_; }
  [[nodiscard]] const live::Header& header() const noexcept { return view_.header(); }

 private:
  live::View view_;
  std::mutex mutex_;
  live::Bookmark bookmark_;
};

}  // namespace hangtrace
