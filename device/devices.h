// All of the process's GPUs and lanes.
#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "device/lane.h"

namespace hangtrace::device {

// Thread-safe. What it hands out lives as long as the process. With Marks::Off or a plugin it never touches
// CUDA.
class Devices {
 public:
  Devices(live::View view, Options options);

  // The calling thread's GPU, or -1.
  int current_ordinal();
  // Sets the GPU up if it is new. Null if it cannot have marks.
  Gpu* prepare(int ordinal);

  // How many have been set up.
  [[nodiscard]] uint32_t count() const noexcept { return count_; }

  // Null if all are taken.
  Lane* acquire_lane(Gpu& gpu);
  void release_lane(Lane& lane);

  // Asks the driver which events have fired and whether a GPU has faulted. May block inside CUDA.
  void query_events() noexcept;
  // CUDA is about to be torn down; no call may follow.
  void retire() noexcept;

 private:
  live::View view_;
  Options options_;
  Driver driver_;
  bool loaded_ = false;
  std::atomic<bool> retired_{false};

  std::mutex setup_mutex_;
  std::vector<std::unique_ptr<Gpu>> gpus_;
  std::atomic<uint32_t> count_{0};
  std::array<std::atomic<Gpu*>, live::kDevices> by_ordinal_{};

  std::mutex lanes_mutex_;
  std::deque<Lane> lanes_;
  std::deque<Lane*> free_lanes_;
  std::array<std::atomic<Lane*>, live::kLanes> by_index_{};
};

}  // namespace hangtrace::device
