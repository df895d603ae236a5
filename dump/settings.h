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
  bool abort_on_hang = false;
  std::string hook;  // empty for none
  Duration hook_timeout = std::chrono::seconds(30);

  std::vector<std::string> warnings;  // one for each variable that was ignored
};

// `environment` is a null-terminated list of NAME=VALUE. An empty value counts as not set.
Settings read_settings(const char* const* environment);

}  // namespace hangtrace
