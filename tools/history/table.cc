#include "tools/history/table.h"

#include <fmt/format.h>

#include <algorithm>

namespace hangtrace::cli::history {

size_t width_of(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

Table::Table(std::vector<std::string> headings) { add(std::move(headings), Style::Faint); }

void Table::add(std::vector<std::string> cells, Style style) { lines_.push_back({std::move(cells), style}); }

void Table::add_remark(std::string text) { lines_.push_back({{std::move(text)}, Style::Faint, true}); }

std::string Table::text(const Paint& paint) const {
  const std::vector<std::string>& headings = lines_.front().cells;
  std::vector<size_t> widths(headings.size());
  for (const Line& line : lines_) {
    if (line.remark || &line == lines_.data()) continue;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (!line.cells[i].empty())
        widths[i] = std::max({widths[i], width_of(line.cells[i]), width_of(headings[i])});
    }
  }
  std::string text;
  for (const Line& line : lines_) {
    std::string row = line.remark ? line.cells.front() : "";
    for (size_t i = 0; !line.remark && i < widths.size(); ++i) {
      if (widths[i] != 0) row += line.cells[i] + std::string(widths[i] - width_of(line.cells[i]) + 2, ' ');
    }
    row.erase(row.find_last_not_of(' ') + 1);
    if (!row.empty()) text += "  " + paint(line.style, row) + "\n";
  }
  return text;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace hangtrace::cli::history
