// How fast each kind of operation moved its data, in the terms of nccl-tests.
#pragma once

#include "tools/inspector/verbs/stragglers/timings.h"

namespace hangtrace::inspector::stragglers {

// The launches of one call and size, on all communicators of one size.
struct Bandwidth {
  Call call = Call::Unknown;  // Recv stands for sends and receives
  uint64_t bytes = 0;
  int32_t ranks = 0;
  size_t launches = 0;
  Seconds time{};  // the median
  Seconds best{};
  bool approximate = false;  // the times may include waiting, or leave out what was buffered
  size_t communicators = 0;
  uint64_t slowest = 0;  // the communicator with the longest median
  Seconds slowest_time{};

  // In bytes a second.
  [[nodiscard]] double algorithm() const { return static_cast<double>(bytes) / time.count(); }
  [[nodiscard]] double bus() const;
};

// Those that take the most time come first. It sorts the samples.
std::vector<Bandwidth> find_bandwidths(Timings& timings);

}  // namespace hangtrace::inspector::stragglers
