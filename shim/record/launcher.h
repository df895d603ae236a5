// What the launcher's variables say about this process. It labels ranks and jobs, and links them only until
// communicators do.
#pragma once

#include <cstdint>
#include <string>

namespace hangtrace {

struct Placement {
  int32_t rank = -1;     // -1 if no launcher gave one
  int32_t size = 0;      // 0 if it is not known
  std::string job_name;  // one word of at most kMaxJobName bytes, or empty
  uint32_t restart = 0;
  uint64_t launch =
      0;  // equal for the ranks of one job, and maybe for its earlier runs; 0 if nothing names it
};

constexpr size_t kMaxJobName = 127;

// `environment` is a null-terminated list of NAME=VALUE. An empty or malformed value counts as not set.
Placement read_placement(const char* const* environment);

// The rank and size alone. It allocates nothing.
Placement read_rank(const char* const* environment);

}  // namespace hangtrace
