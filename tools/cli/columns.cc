#include "tools/cli/columns.h"

#include <algorithm>

namespace hangtrace::cli {
namespace {

// A character's first byte stands for all of it.
size_t width_of_byte(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return byte >= 0xe0 ? 2 : (byte & 0xc0) == 0x80 ? 0 : 1;
}

size_t bytes_that_fit(std::string_view text, size_t width) {
  size_t bytes = 0;
  for (size_t used = 0; bytes < text.size() && (used += width_of_byte(text[bytes])) <= width;) ++bytes;
  return bytes;
}

}  // namespace

size_t width_of(std::string_view text) {
  size_t width = 0;
  for (const char letter : text) width += width_of_byte(letter);
  return width;
}

std::string clip(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  const std::string_view dots = width > 3 ? "..." : "";
  return std::string(text.substr(0, bytes_that_fit(text, width - dots.size()))).append(dots);
}

std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    size_t end = bytes_that_fit(text, std::max<size_t>(width, 2));
    if (const size_t space = text.rfind(' ', end); end < text.size() && space != std::string_view::npos)
      end = space;
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(text.find_first_not_of(' ', end), text.size()));
  }
  return lines;
}

std::vector<std::string> align(const std::vector<std::vector<std::string>>& rows,
                               std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), width_of(row[i]));
  }
  std::vector<std::string> lines;
  for (const std::vector<std::string>& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += alignment[i] == '>' ? padding + row[i] : row[i] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace hangtrace::cli
