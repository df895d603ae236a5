// The HANGTRACE_* variables.
#pragma once

#include <string>
#include <vector>

#include "dump/format/snapshot.h"
#include "dump/store/address.h"

namespace hangtrace {

struct Settings {
  bool enabled = true;
  std::string folder;  // empty for the default
  Duration timeout = std::chrono::seconds(60);
  Marks marks = Marks::Auto;
  bool dependent_launch = true;
  uint32_t entries = 8192;
  std::optional<store::Address> store;
  store::Trust trust;  // which `store` has too
  bool abort_on_hang = false;
  bool abort_any = false;  // also one with no overdue call of NCCL's
  bool links = true;
  bool hardware = true;
  bool gpu_core = false;
  std::string hook;  // empty for none
  Duration hook_timeout = std::chrono::seconds(30);

  std::vector<std::string> warnings;  // one for each variable that was ignored or is suspect
};

// A value without the blanks, line ends and quotes that a file of variables may leave around it.
std::string_view bare_value(std::string_view value);

// `environment` is a null-terminated list of NAME=VALUE. An empty value counts as not set. A timeout that is
// not understood turns `abort_on_hang` off, since the default may be far too short for the job.
Settings read_settings(const char* const* environment);

// As HANGTRACE_TIMEOUT takes it. Returns whether it is one.
bool parse_timeout(std::string_view text, Duration& timeout);

}  // namespace hangtrace
