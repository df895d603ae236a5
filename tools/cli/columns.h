// Lays text out in columns. All text must be printable() already.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hangtrace::cli {

// A character that may be wide counts as two, so that a line never takes more room than this says.
size_t width_of(std::string_view text);
// Ends in "..." if it had to be cut.
std::string clip(std::string_view text, size_t width);
// Breaks at spaces where it can.
std::vector<std::string> wrap(std::string_view text, size_t width);

// A line for each row. `alignment` has '<' or '>' for each column.
std::vector<std::string> align(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

}  // namespace hangtrace::cli
