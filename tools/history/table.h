// Lines of text in columns.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/terminal.h"

namespace hangtrace::cli::history {

// The columns that the text takes on a terminal.
size_t width_of(std::string_view text);

class Table {
 public:
  explicit Table(std::vector<std::string> headings);

  // It has a cell for each heading.
  void add(std::vector<std::string> cells, Style style = Style::Plain);
  // A line across all columns.
  void add_remark(std::string text);

  // Indented by two. A column with nothing below its heading is left out.
  [[nodiscard]] std::string text(const Paint& paint) const;

 private:
  struct Line {
    std::vector<std::string> cells;
    Style style = Style::Plain;
    bool remark = false;
  };

  std::vector<Line> lines_;
};

// "1 operation" or "2 operations".
std::string counted(size_t count, std::string_view noun);

}  // namespace hangtrace::cli::history
