// The job's standard error.
#pragma once

#include <string_view>

namespace hangtrace {

// One write, so that other output does not cut into it. Raises no SIGPIPE.
void print(std::string_view text) noexcept;
void warn(std::string_view text) noexcept;

}  // namespace hangtrace
