// Lays text out in columns. All text must be printable() already.
#pragma once

#include <string>
#include <vector>

#include "tools/inspector/terminal/terminal.h"

namespace hangtrace::inspector {

// A character that may be wide counts as two, so that a line never takes more room than this says.
size_t width_of(std::string_view text);

// Ends in "..." if it had to be cut.
std::string clip(std::string_view text, size_t width);

// Breaks at spaces where it can.
std::vector<std::string> wrap(std::string_view text, size_t width);

struct Line {
  std::string text;
  Style style = Style::Plain;

  friend bool operator==(const Line&, const Line&) = default;
};

std::string painted_lines(const std::vector<Line>& lines, const Paint& paint, std::string_view indent = "");

// A column with nothing below its heading is left out.
class Table {
 public:
  // `alignment` has '<' or '>' for each column, or is empty for all '<'.
  Table(std::vector<std::string> headings, Style style, std::string_view alignment = "");

  // It has a cell for each heading.
  void add(std::vector<std::string> cells, Style style = Style::Plain);
  // A line across all columns.
  void add_remark(std::string text, Style style = Style::Faint);

  [[nodiscard]] std::vector<Line> lines() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    Line line;  // its text is a remark's
  };

  std::string alignment_;
  std::vector<Row> rows_;
};

}  // namespace hangtrace::inspector
