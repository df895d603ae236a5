// A board, for people and for programs.
#pragma once

#include "tools/cli/terminal.h"
#include "tools/top/board.h"

namespace hangtrace::top {

struct Line {
  std::string text;
  cli::Style style = cli::Style::Plain;

  friend bool operator==(const Line&, const Line&) = default;
};

// At most size.rows lines of size.columns. The ranks begin at row `first`, which is kept within the table.
std::vector<Line> frame_lines(const Board& board, cli::TerminalSize size, size_t& first);

// One line.
std::string frame_json(const Board& board);

}  // namespace hangtrace::top
