// Marks the launches of one communicator on one stream.
#pragma once

#include <array>

#include "device/gpu.h"

namespace hangtrace::device {

// A stream runs in order, so each mark, kernel or event, also proves all the marks before it.
// One thread at a time opens and closes; another may query its events meanwhile.
class Lane {
 public:
  Lane(Gpu& gpu, live::View view, uint16_t index) : gpu_(gpu), view_(view), index_(index) {}

  [[nodiscard]] Gpu& gpu() const noexcept { return gpu_; }
  [[nodiscard]] uint16_t index() const noexcept { return index_; }
  [[nodiscard]] live::LaneRecord& record() const noexcept { return view_.tables().lanes[index_]; }
  [[nodiscard]] bool idle() const noexcept { return is_idle(index_); }

  // Numbers the next launch. `open` and `close` then bracket it; `sequence` is its id. They return
  // whether the mark was placed.
  [[nodiscard]] uint64_t begin() const noexcept;
  bool open(const Gpu::Current& current, Stream stream, uint64_t sequence, uint64_t now,
            std::span<const Counted> counted) noexcept;
  // Whether the launch that was begun, a small one, does without `open`. Asked before it is recorded.
  bool skips_opening(size_t operations) noexcept;
  bool close(const Gpu::Current& current, Stream stream, uint64_t sequence,
             std::span<const Counted> counted) noexcept;
  // Gives up on the launch that was begun: nothing is known of it until a later one is marked.
  void go_blind() const noexcept;
  // Readies the lane for another communicator.
  void reset() const noexcept;

  void query_events(const Gpu::Current& current) noexcept;

 private:
  static constexpr size_t kEvents = 2048;  // twice the launches that a stream queues

  static constexpr size_t kEventsPerQuery = 128;

  struct Pending {
    std::atomic<uint64_t> value{0};
    std::atomic<Event> event{nullptr};
  };

  bool place(const Gpu::Current& current, Stream stream, uint64_t sequence, uint64_t value, bool kernel,
             std::span<const Counted> counted) noexcept;
  [[nodiscard]] bool is_idle(uint32_t lane) const noexcept {
    return view_.progress(lane) >= live::finished_value(view_.tables().lanes[lane].issued.get());
  }
  [[nodiscard]] bool others_are_idle() const noexcept;
  Event take_event(const Gpu::Current& current) noexcept;

  Gpu& gpu_;
  live::View view_;
  uint16_t index_;
  bool kernels_ = false;      // for the launch that is open
  unsigned may_skip_ = 0;     // so many more openings
  uint64_t expected_id_ = 0;  // the ring's last, if no other call has come since this lane's
  std::unique_ptr<std::array<Pending, kEvents>> events_;  // recorded, and not yet known to have fired
  std::atomic<uint64_t> oldest_{0};
  std::atomic<uint64_t> next_{0};
};

}  // namespace hangtrace::device
