// Sums up what a process's threads are doing.
#pragma once

#include <span>
#include <string_view>

#include "dump/format/snapshot.h"

namespace hangtrace {

enum class Library : uint8_t {
  System,     // libc and its kin, the interpreter or the executable: a wait there is what it seems
  Framework,  // a wait there may be a wait for the GPU
  Cuda,       // the driver, the runtime or NCCL
};

Library classify_library(std::string_view path);

// What was seen of one thread that drives the job or runs Python.
struct Conduct {
  bool ran = false;
  size_t frames = 0;   // native ones
  bool whole = false;  // the unwinder did not give up
  bool in_framework = false;
  bool in_cuda = false;
};

Activity judge_activity(std::span<const Conduct> threads);

}  // namespace hangtrace
