// Reads the SIM_* variables. They are read at each use, so a test may set one while it runs.
#pragma once

#include <cstdlib>
#include <string>

namespace hangtrace::sim {

inline std::string text_setting(const char* name, const std::string& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

inline int number_setting(const char* name, int fallback = 0) {
  const std::string value = text_setting(name);
  return value.empty() ? fallback : static_cast<int>(std::strtol(value.c_str(), nullptr, 10));
}

}  // namespace hangtrace::sim
