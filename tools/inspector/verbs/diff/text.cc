#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "dump/report/places.h"
#include "dump/report/words.h"
#include "tools/inspector/history/ranks.h"
#include "tools/inspector/terminal/painted_report.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/diff/diff.h"

namespace hangtrace::inspector::history {
namespace {

constexpr size_t kSequencesShown = 10;
constexpr size_t kFrame = 7;  // the indent, and the mark with its spaces
constexpr size_t kNarrowest = 24;
constexpr std::string_view kHanging = "      ";

using Lines = std::vector<std::string>;

std::string heading(const PairView& view, const Paint& paint) {
  const auto& [left, right] = view.timelines;
  const auto choice = [&](size_t side) {
    const std::string name = rank_name(view.timelines[side].rank.label);
    return view.reasons[side].empty() ? name : fmt::format("{}, {}", name, view.reasons[side]);
  };
  std::vector<ReportRow> rows{{"verdict", painted_verdict(view.report, paint)}};
  if (!view.reasons[1].empty())
    rows.push_back({"comparing", fmt::format("{}; and {} (two ranks after the path choose others)", choice(0),
                                             choice(1))});
  const Sides<std::string_view> moments{moment_text(left.snapshot(), view.report),
                                        moment_text(right.snapshot(), view.report)};
  rows.push_back({"as of", moments[0] == moments[1]
                               ? fmt::format("{}, on both", moments[0])
                               : fmt::format("{} on {}, and {} on {}", moments[0], rank_name(left.rank.label),
                                             moments[1], rank_name(right.rank.label))});
  std::string_view label = "lacking";
  for (const std::string& gap : diff_gaps(view))
    rows.push_back({std::string(std::exchange(label, "")), gap, ReportRow::Kind::Caveat});
  return paint(Style::Strong, diff_summary(view)) + "\n" + painted_rows(rows, paint);
}

std::string standing_text(const PairView& view, const Sequence& sequence) {
  if (!sequence.comparable) return "not comparable";
  if (sequence.dispute) return "first differ " + dispute_place(*sequence.dispute);
  if (sequence.issued[0] == sequence.issued[1]) return "level";
  return rank_name(view.timelines[sequence.issued[0] < sequence.issued[1] ? 0 : 1].rank.label) + " has fewer";
}

// One line would only repeat the summary.
std::string sequences_text(const PairView& view, const Paint& paint) {
  std::vector<const Sequence*> listed;
  for (const Sequence& sequence : view.sequences) {
    if (!on_host(sequence.flow) || sequence.issued[0] != sequence.issued[1]) listed.push_back(&sequence);
  }
  if (listed.size() < 2) return {};
  std::ranges::stable_sort(listed, {}, [](const Sequence* sequence) {
    return std::pair(!sequence->dispute, sequence->issued[0] == sequence->issued[1]);
  });
  const auto title = [&](size_t side) {
    return fmt::format("RANK {}", static_cast<int>(view.timelines[side].rank.label));
  };
  Table table({"COMM", "CALLS", title(0), title(1), ""}, Style::Faint);
  for (const Sequence* sequence : std::span(listed).first(std::min(listed.size(), kSequencesShown))) {
    table.add({labelled_id(view.job, view.timelines[0].index, sequence->communicator),
               sequence_name(view, *sequence), std::to_string(sequence->issued[0]),
               std::to_string(sequence->issued[1]), standing_text(view, *sequence)},
              sequence->dispute ? Style::Bad : Style::Plain);
  }
  if (listed.size() > kSequencesShown)
    table.add_remark(fmt::format("... and {} more; --json lists them all", listed.size() - kSequencesShown));
  return "\n" + painted_lines(table.lines(), paint, "  ");
}

struct Mark {
  char sign = ' ';
  Style style = Style::Plain;
  std::string meaning;
};

Mark mark_of(const PairView& view, const Row& row) {
  const size_t side = row.entries[0] != nullptr ? 0 : 1;
  switch (row.relation) {
    case Relation::Changed:
      return {'!', Style::Bad, "they differ"};
    case Relation::Inserted:
      return {side == 0 ? '<' : '>', Style::Bad,
              fmt::format("only {} made the call", rank_name(view.timelines[side].rank.label))};
    case Relation::Crossed:
      return {'x', Style::Bad, "opposite order"};
    case Relation::Ahead:
      return {'.', Style::Warning, "the other rank has not come so far"};
    case Relation::Reordered:
      return {'~', Style::Plain, "the same call, out of turn"};
    case Relation::Unpaired:
      return {':', row.stuck() ? Style::Warning : Style::Faint, "not compared"};
    case Relation::Same:
      break;
  }
  return {'=', row.stuck() ? Style::Warning : Style::Plain, "they agree"};
}

// The call site is given where it may explain something.
Lines cell(const PairView& view, const Row& row, size_t side, bool with_site) {
  const Entry* entry = row.entries[side];
  if (entry == nullptr) return {};
  const Timeline& timeline = view.timelines[side];
  const std::string arguments = arguments_text(entry->operation.arguments);
  Lines lines{fmt::format("{}  {}{}{}", distinct_id(view.job, timeline.index, entry->communicator),
                          entry_name(*entry), arguments.empty() ? "" : ", ", arguments)};
  const std::string site = with_site ? site_text(timeline.snapshot(), entry->operation.site) : "";
  if (!site.empty()) lines.push_back(fmt::format("{}at {}", kHanging, site));
  if (entry->stuck) {
    lines.push_back(std::string(kHanging) + progress_text(*entry));
  } else if (entry->unfinished()) {
    lines.front() += fmt::format(" ({})", progress_text(*entry));
  }
  return lines;
}

// Breaks at a space where there is one, and never inside a character.
Lines wrap_hanging(const Lines& lines, size_t width) {
  Lines wrapped;
  for (std::string line : lines) {
    while (width_of(line) > width) {
      size_t cut = line.rfind(' ', width);
      if (cut == std::string::npos || cut <= kHanging.size()) cut = width;
      while ((line[cut] & 0xc0) == 0x80) --cut;
      wrapped.push_back(line.substr(0, cut));
      line = std::string(kHanging) + line.substr(line[cut] == ' ' ? cut + 1 : cut);
    }
    wrapped.push_back(std::move(line));
  }
  return wrapped;
}

std::string omitted_text(std::span<const Row> rows, std::string_view which) {
  const auto differing = std::ranges::count_if(rows, is_disagreement, &Row::relation);
  return fmt::format("... {}{}", counted(rows.size(), fmt::format("{} row", which)),
                     differing != 0 ? fmt::format(", with a disagreement in {}", differing) : "");
}

std::string rows_text(const PairView& view, std::optional<size_t> columns, const Paint& paint) {
  const std::span<const Row> rows = view.comparison.rows;
  const std::optional<size_t> focus = view.comparison.focus;
  std::vector<Sides<Lines>> cells;
  Sides<size_t> widths{kNarrowest, kNarrowest};
  for (const size_t index : view.shown) {
    const Row& row = rows[index];
    const bool with_site =
        is_disagreement(row.relation) || row.stuck() || (focus && index + 1 >= *focus && index <= *focus + 1);
    cells.push_back({cell(view, row, 0, with_site), cell(view, row, 1, with_site)});
    for (const size_t side : {0, 1}) {
      for (const std::string& line : cells.back()[side])
        widths[side] = std::max(widths[side], width_of(line));
    }
  }
  if (columns && widths[0] + widths[1] + kFrame > *columns) {
    const size_t room = std::max(*columns, 2 * kNarrowest + kFrame) - kFrame;
    widths[0] = std::min(widths[0], std::max(room / 2, room - std::min(room, widths[1])));
    widths[1] = room - widths[0];
  }

  std::string text = "\n";
  const auto add = [&](Style style, const std::string& left, char sign, const std::string& right) {
    std::string line =
        fmt::format("{}{}  {}  {}", left, std::string(widths[0] - width_of(left), ' '), sign, right);
    line.erase(line.find_last_not_of(' ') + 1);
    text += "  " + paint(style, line) + "\n";
  };
  const auto add_remark = [&](const std::string& remark) {
    text += "  " + paint(Style::Faint, remark) + "\n";
  };
  add(Style::Strong, rank_name(view.timelines[0].rank.label), ' ', rank_name(view.timelines[1].rank.label));
  std::map<char, std::string> legend;
  size_t next = 0;
  for (size_t i = 0; i < view.shown.size(); ++i) {
    const size_t index = view.shown[i];
    if (index > next)
      add_remark(omitted_text(rows.subspan(next, index - next), next == 0 ? "earlier" : "more"));
    next = index + 1;
    const Mark mark = mark_of(view, rows[index]);
    legend[mark.sign] = fmt::format("{} {}", mark.sign, mark.meaning);
    Sides<Lines> lines{wrap_hanging(cells[i][0], widths[0]), wrap_hanging(cells[i][1], widths[1])};
    const size_t height = std::max(lines[0].size(), lines[1].size());
    for (Lines& side : lines) side.resize(height);
    for (size_t line = 0; line < height; ++line)
      add(mark.style, lines[0][line], line == 0 ? mark.sign : ' ', lines[1][line]);
  }
  if (next < rows.size()) add_remark(omitted_text(rows.subspan(next), "later"));
  std::string key;
  for (const auto& [sign, meaning] : legend) key += meaning + "   ";
  if (view.shown.size() < rows.size()) key += "(--context shows more rows)";
  text += "\n";
  add_remark(key.erase(key.find_last_not_of(' ') + 1));
  return text;
}

}  // namespace

std::string diff_text(const PairView& view, std::optional<size_t> columns, const Paint& paint) {
  return heading(view, paint) + sequences_text(view, paint) +
         (view.shown.empty() ? "" : rows_text(view, columns, paint));
}

}  // namespace hangtrace::inspector::history
