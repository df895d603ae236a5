// From /proc/PID/stat.
#pragma once

#include <cstdint>
#include <string>

namespace hangtrace {

// What cannot be read is 0.
struct ProcessStatus {
  explicit ProcessStatus(const std::string& pid);

  uint64_t parent = 0;
  uint64_t start_ticks = 0;  // since boot
  uint64_t wait_status = 0;  // of one that is ending
};

}  // namespace hangtrace
