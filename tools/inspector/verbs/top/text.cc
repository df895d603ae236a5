#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "dump/report/words.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/top/frame.h"

namespace hangtrace::inspector::top {
namespace {

constexpr size_t kNameWidth = 20;
constexpr size_t kVerdictLines = 3;

std::string wait_text(Duration waited) { return waited > Duration{} ? duration_text(waited) : "-"; }

std::string rate_text(std::optional<double> rate) {
  return rate ? fmt::format("{:.{}f}", *rate, *rate < 100 ? 1 : 0) : "-";
}

Style style_of(const RankRow& row) {
  if (row.culprit || row.state <= State::Silent) return Style::Bad;
  return row.state <= State::Behind   ? Style::Warning
         : row.state == State::Exited ? Style::Faint
                                      : Style::Plain;
}

std::string job_text(const Board& board) {
  std::string text = fmt::format("job {}, {}", board.job.substr(0, 8), board.state);
  if (board.state == "stale") text += " (no rank is heard any more)";
  if (!board.name.empty()) text += ": " + clip(printable(board.name), 32);
  if (board.restart != 0) text += fmt::format(", restart {}", board.restart);
  if (board.other_jobs != 0) text += fmt::format("; one of {} here, see --job", board.other_jobs + 1);
  return text;
}

std::string census_text(const Board& board) {
  std::vector<std::string> parts;
  for (uint8_t number = 0; number <= static_cast<uint8_t>(State::Exited); ++number) {
    if (const auto count = std::ranges::count(board.ranks, State{number}, &RankRow::state); count != 0)
      parts.push_back(fmt::format("{} {}", count, name(State{number})));
  }
  if (board.ranks.size() < board.ranks_expected) {
    parts.push_back(fmt::format("{} not heard", board.ranks_expected - board.ranks.size()));
    if (!board.unheard.empty()) parts.back() += fmt::format(" ({})", ranks_text(board.unheard));
  }
  return fmt::format("{} ranks: {}", board.ranks_expected, fmt::join(parts, ", "));
}

std::vector<Line> heading(const Board& board, size_t columns) {
  std::vector<Line> lines{{job_text(board), board.state == "stale" ? Style::Warning : Style::Strong}};
  const std::string verdict = fmt::format("{}: {}", name(board.verdict), printable(board.summary));
  std::vector<std::string> wrapped = wrap(verdict, columns);
  for (; wrapped.size() > kVerdictLines; wrapped.pop_back())
    wrapped[wrapped.size() - 2] += " " + wrapped.back();
  for (std::string& line : wrapped)
    lines.push_back({std::move(line), board.verdict == Verdict::Healthy ? Style::Good : Style::Bad});
  lines.push_back({census_text(board)});
  if (board.blind)
    lines.push_back({"some ranks have no GPU marks: their calls count as finished", Style::Faint});
  if (board.state == "running" &&
      std::ranges::none_of(board.ranks, [](const RankRow& row) { return row.rate.has_value(); })) {
    lines.push_back(
        {fmt::format("rates need a later frame; heartbeats come every {}", duration_text(board.heartbeat)),
         Style::Faint});
  }
  if (!board.skipped.empty()) {
    lines.push_back({fmt::format("{} skipped: {}", board.skipped.size(), printable(board.skipped.front())),
                     Style::Warning});
  }
  return lines;
}

void add_table(std::vector<Line>& lines, Table table, size_t left_out) {
  if (left_out != 0) table.add_remark(fmt::format("and {} more", left_out));
  lines.emplace_back();
  std::ranges::move(table.lines(), std::back_inserter(lines));
}

// How many of `total` rows fit in `room` lines, after a gap and a heading, and before a count of the rest.
size_t rows_in(size_t room, size_t total) {
  return total + 2 <= room ? total : room - std::min<size_t>(room, 3);
}

void add_communicators(std::vector<Line>& lines, const Board& board, size_t room) {
  const size_t shown = rows_in(room, board.communicators.size());
  if (shown == 0) return;
  Table table({"COMM", "RANKS", "POSITION", "OPS/S", "WAITING", "WAITED", "IN", "BEHIND"}, Style::Strong,
              "<>>>>><<");
  for (const CommunicatorRow& row : std::span(board.communicators).first(shown)) {
    table.add(
        {short_id(row.id) + (row.name.empty() ? "" : " " + clip(printable(row.name), kNameWidth)),
         row.heard == row.size ? std::to_string(row.size) : fmt::format("{}/{}", row.heard, row.size),
         row.lowest == row.highest ? std::to_string(row.lowest)
                                   : fmt::format("{}-{}", row.lowest, row.highest),
         rate_text(row.rate), std::to_string(row.waiting), wait_text(row.waited),
         row.operation.empty() ? "-" : row.operation, row.behind.empty() ? "-" : ranges_text(row.behind)},
        row.waiting != 0 ? Style::Warning : Style::Plain);
  }
  add_table(lines, std::move(table), board.communicators.size() - shown);
}

std::string state_text(const RankRow& row) {
  std::string text(name(row.state));
  if (row.unheard > Duration{}) text += " " + duration_text(row.unheard);
  return row.culprit ? "CULPRIT " + text : text;
}

void add_ranks(std::vector<Line>& lines, const Board& board, size_t room, size_t columns, size_t& first) {
  const size_t shown = rows_in(room, board.ranks.size());
  first = std::min(first, board.ranks.size() - shown);
  if (shown == 0) return;
  Table table({"RANK", "STATE", "NODE", "GPU", "COMM", "POSITION", "OPS/S", "WAITED", "IN"}, Style::Strong,
              "><<><>>><");
  for (const RankRow& row : std::span(board.ranks).subspan(first, shown)) {
    const Standing standing = row.standings.empty() ? Standing{} : row.standings.front();
    table.add({std::to_string(static_cast<int32_t>(row.label)), state_text(row),
               row.host.empty() ? " " : clip(printable(row.host), std::max<size_t>(columns / 6, 4)),
               row.device >= 0 ? std::to_string(row.device) : "-",
               row.standings.empty() ? "-" : short_id(standing.communicator),
               std::to_string(standing.position), rate_text(standing.rate), wait_text(standing.waited),
               standing.operation.empty() ? "-" : standing.operation},
              style_of(row));
  }
  add_table(lines, std::move(table), board.ranks.size() - shown);
}

}  // namespace

std::vector<Line> frame_lines(const Board& board, TerminalSize size, size_t& first) {
  std::vector<Line> lines = heading(board, size.columns);
  const auto room = [&] { return size.rows - std::min(size.rows, lines.size()); };
  // The communicators get two fifths, and what the ranks do not need.
  add_communicators(lines, board,
                    std::max(room() * 2 / 5, room() - std::min(room(), board.ranks.size() + 2)));
  add_ranks(lines, board, room(), size.columns, first);
  lines.resize(std::min(lines.size(), size.rows));
  for (Line& line : lines) line.text = clip(line.text, size.columns);
  return lines;
}

}  // namespace hangtrace::inspector::top
