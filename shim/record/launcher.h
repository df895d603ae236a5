// What the launcher's variables say about this process. It labels ranks and jobs, and decides nothing.
#pragma once

#include <cstdint>
#include <string>

namespace hangtrace {

struct Placement {
  int32_t rank = -1;     // -1 if no launcher gave one
  int32_t size = 0;      // 0 if it is not known
  std::string job_name;  // one word of at most kMaxJobName bytes, or empty
  uint32_t restart = 0;
};

constexpr size_t kMaxJobName = 127;

// `environment` is a null-terminated list of NAME=VALUE. An empty or malformed value counts as not set.
Placement read_placement(const char* const* environment);

}  // namespace hangtrace
