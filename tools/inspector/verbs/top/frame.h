// A board, for people and for programs.
#pragma once

#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/top/board.h"

namespace hangtrace::inspector::top {

// At most size.rows lines of size.columns. The ranks begin at row `first`, which is kept within the table.
std::vector<Line> frame_lines(const Board& board, TerminalSize size, size_t& first);

// One line.
std::string frame_json(const Board& board);

}  // namespace hangtrace::inspector::top
