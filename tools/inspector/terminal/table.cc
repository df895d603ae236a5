#include "tools/inspector/terminal/table.h"

#include <algorithm>
#include <span>

namespace hangtrace::inspector {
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

std::string painted_lines(const std::vector<Line>& lines, const Paint& paint, std::string_view indent) {
  std::string text;
  for (const Line& line : lines) text.append(indent).append(paint(line.style, line.text)).append("\n");
  return text;
}

Table::Table(std::vector<std::string> headings, Style style, std::string_view alignment)
    : alignment_(alignment) {
  alignment_.resize(headings.size(), '<');
  add(std::move(headings), style);
}

void Table::add(std::vector<std::string> cells, Style style) {
  rows_.push_back({std::move(cells), {"", style}});
}

void Table::add_remark(std::string text, Style style) { rows_.push_back({{}, {std::move(text), style}}); }

std::vector<Line> Table::lines() const {
  std::vector<size_t> widths(alignment_.size());
  for (const Row& row : std::span(rows_).subspan(1)) {
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (!row.cells[i].empty())
        widths[i] = std::max({widths[i], width_of(row.cells[i]), width_of(rows_[0].cells[i])});
    }
  }
  std::vector<Line> lines;
  for (auto [cells, line] : rows_) {
    for (size_t i = 0; i < cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - width_of(cells[i]), ' ');
      line.text += (alignment_[i] == '>' ? padding + cells[i] : cells[i] + padding) + "  ";
    }
    line.text.erase(line.text.find_last_not_of(' ') + 1);
    if (!line.text.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace hangtrace::inspector
