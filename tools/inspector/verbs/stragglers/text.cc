#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "dump/report/words.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/stragglers/output.h"

namespace hangtrace::inspector::stragglers {
namespace {

constexpr size_t kLineWidth = 110;
constexpr size_t kHostWidth = 32;

std::string label_of(const LateRank& rank) { return std::to_string(static_cast<int32_t>(rank.rank->label)); }

std::string or_dash(Seconds time) { return time > Seconds{} ? seconds_text(time) : "-"; }

std::string bytes_text(uint64_t bytes) {
  constexpr std::string_view kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits[unit]);
}

std::string rate_text(double bytes_per_second) {
  constexpr std::string_view kUnits[] = {"B/s", "kB/s", "MB/s", "GB/s"};
  size_t unit = 0;
  for (; bytes_per_second >= 999.5 && unit + 1 < std::size(kUnits); ++unit) bytes_per_second /= 1000;
  return bytes_per_second >= 999.5 ? fmt::format("{:.0f} GB/s", bytes_per_second)
                                   : fmt::format("{:.3g} {}", bytes_per_second, kUnits[unit]);
}

class Page {
 public:
  Page(const Study& study, size_t rows, const Paint& paint) : study_(study), rows_(rows), paint_(paint) {}

  std::string write() && {
    const Style style = study_.pattern == Pattern::OnTime ? Style::Good
                        : study_.stragglers.empty()       ? Style::Warning
                                                          : Style::Bad;
    text_ = fmt::format("{}: {}\n", paint_(style, name(study_.pattern)), study_.summary);
    if (study_.compared != 0) {
      add_note("compared", fmt::format("{} of {} collectives that need every rank; {} had a late rank",
                                       study_.compared, study_.meetings, study_.with_a_late_rank));
    }
    for (const Gap& gap : study_.gaps) add_note("note", gap.text);
    if (study_.pattern != Pattern::OnTime) {
      add_ranks();
      add_sites();
    }
    add_bandwidths();
    return std::move(text_);
  }

 private:
  void add_note(std::string_view label, const std::string& text) {
    for (const std::string& line : wrap(text, kLineWidth - 12))
      text_ += fmt::format("  {:<9} {}\n", std::exchange(label, ""), line);
  }

  // `total` counts the rows with those that were left out.
  void add_table(Table table, size_t total, std::string_view legend = "") {
    if (total == 0) return;
    if (total > rows_)
      table.add_remark(fmt::format("and {} more; --rows shows them", total - rows_), Style::Plain);
    text_ += "\n" + painted_lines(table.lines(), paint_);
    for (const std::string& line : wrap(legend, kLineWidth)) text_ += paint_(Style::Faint, line) + "\n";
  }

  void add_ranks() {
    Table table({"RANK", "NODE", "GPU", "LATE", "OF", "MEDIAN", "WORST", "TOTAL", "HELD UP", "UNDECIDED", ""},
                Style::Strong, "><>>>>>>>><");
    for (const LateRank& rank : study_.ranks | std::views::take(rows_)) {
      table.add({label_of(rank), clip(printable(rank.rank->snapshot->host), kHostWidth),
                 rank.rank->device >= 0 ? std::to_string(rank.rank->device) : "-",
                 std::to_string(rank.late.times), std::to_string(rank.compared), or_dash(rank.late.median),
                 or_dash(rank.late.worst), or_dash(rank.late.total), std::to_string(rank.held_up),
                 std::to_string(rank.undecided), rank.straggler ? "straggler" : ""});
    }
    add_table(std::move(table), study_.ranks.size(),
              "LATE: by its own doing. HELD UP: late because it waited in another call. UNDECIDED: that call "
              "was not timed.");
  }

  // Where there are stragglers, the other ranks' jitter would only distract.
  void add_sites() {
    std::vector<std::pair<const LateRank*, const LateSite*>> sites;
    for (const LateRank& rank : study_.ranks) {
      if (!rank.straggler && !study_.stragglers.empty()) break;
      for (const LateSite& site : rank.sites) sites.emplace_back(&rank, &site);
    }
    std::ranges::stable_sort(sites, std::greater{}, [](const auto& at) { return at.second->late.total; });
    Table table({"RANK", "LATE", "MEDIAN", "TOTAL", "FOR", "COMM", "CALLED AT"}, Style::Strong, ">>>><<<");
    for (const auto& [rank, site] : sites | std::views::take(rows_)) {
      table.add({label_of(*rank), std::to_string(site->late.times), seconds_text(site->late.median),
                 seconds_text(site->late.total), std::string(call_name(site->call)),
                 short_id(site->communicator), site->site.empty() ? "-" : clip(site->site, kLineWidth)});
    }
    add_table(std::move(table), sites.size());
  }

  void add_bandwidths() {
    Table table({"OPERATION", "SIZE", "RANKS", "TIMED", "MEDIAN", "BEST", "ALGBW", "BUSBW", "SLOWEST COMM"},
                Style::Strong, "<>>>>>>><");
    std::string_view legend;
    for (const Bandwidth& row : study_.bandwidths | std::views::take(rows_)) {
      const std::string about = row.approximate ? "~" : "";
      table.add({std::string(call_name(row.call)), bytes_text(row.bytes), std::to_string(row.ranks),
                 std::to_string(row.launches), seconds_text(row.time), seconds_text(row.best),
                 about + rate_text(row.algorithm()), about + rate_text(row.bus()),
                 row.communicators > 1 ? fmt::format("{} of {}: {}", short_id(row.slowest), row.communicators,
                                                     seconds_text(row.slowest_time))
                                       : ""});
      if (row.approximate)
        legend = "~ The time may include waiting, or leave out data that was already buffered.";
    }
    add_table(std::move(table), study_.bandwidths.size(), legend);
  }

  const Study& study_;
  size_t rows_;
  const Paint& paint_;
  std::string text_;
};

}  // namespace

std::string plain_text(const Study& study, size_t rows, const Paint& paint) {
  return Page(study, rows, paint).write();
}

}  // namespace hangtrace::inspector::stragglers
