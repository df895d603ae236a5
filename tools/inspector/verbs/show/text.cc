#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "dump/analysis/odd_one.h"
#include "dump/report/groups.h"
#include "dump/report/places.h"
#include "dump/report/variables.h"
#include "dump/report/words.h"
#include "tools/inspector/history/ranks.h"
#include "tools/inspector/terminal/painted_report.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/show/folding.h"
#include "tools/inspector/verbs/show/show.h"
#include "tools/inspector/verbs/show/stacks_text.h"

namespace hangtrace::inspector::history {
namespace {

constexpr size_t kHistoryLines = 24;
constexpr size_t kStuckShown = 16;
constexpr size_t kBeforeStuck = 5;
constexpr size_t kWaitsShown = 3;
constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

std::string moment_row(const RankView& view) {
  const std::string_view moment = moment_text(view.timeline.snapshot(), view.report);
  if (view.newer_by <= Duration{}) return std::string(moment);
  return fmt::format("{}; the newest is {} later, with {} (--latest shows it)", moment,
                     duration_text(view.newer_by),
                     view.calls_since == 0 ? "no new call" : counted(view.calls_since, "new call"));
}

// The waits that the report ties to this rank.
void add_waits(const RankView& view, std::vector<ReportRow>& rows) {
  const GlobalRank label = view.timeline.rank.label;
  size_t shown = 0;
  for (const Link& link : view.report.chain) {
    const bool awaited = std::ranges::binary_search(link.absent, label) && !link.ranks.empty();
    const bool waits = std::ranges::binary_search(link.ranks, label) && !link.absent.empty();
    if ((!awaited && !waits) || shown++ >= kWaitsShown) continue;
    const std::string operation = fmt::format("{}, {}", operation_name(link.example.operation),
                                              group_name(membership_of(link.example)));
    if (awaited) rows.push_back({"awaited", fmt::format("by {} in {}", ranks_text(link.ranks), operation)});
    if (waits) rows.push_back({"waits", fmt::format("for {} in {}", ranks_text(link.absent), operation)});
  }
}

std::string heading(const RankView& view, const Paint& paint) {
  const Snapshot& snapshot = view.timeline.snapshot();
  std::vector<ReportRow> rows{{"verdict", painted_verdict(view.report, paint)},
                              {"process", process_text(view.timeline.rank, view.report.ended)}};
  if (snapshot.detail && !snapshot.detail->command.empty())
    rows.push_back({"command", printable(snapshot.detail->command)});
  std::string versions = "NCCL " + nccl_version_text(snapshot.nccl_version);
  if (snapshot.driver_version != 0) versions += ", CUDA driver " + cuda_version_text(snapshot.driver_version);
  rows.push_back({"versions", versions});
  rows.push_back({"as of", moment_row(view)});
  if (const Exception* exception = exception_of(view.report, view.timeline.rank))
    rows.push_back({"raised", exception_text(*exception)});
  if (const auto variables = variables_of(view.timeline.rank); !variables.empty())
    rows.push_back({"at", variables_text(variables)});
  if (view.report.round == snapshot.round || !view.options.latest) add_waits(view, rows);
  std::string_view label = "lacking";
  for (const std::string& gap : gaps_in({&view.timeline, 1}))
    rows.push_back({std::string(std::exchange(label, "")), gap, ReportRow::Kind::Caveat});
  const std::string why =
      view.reason.empty() ? "" : fmt::format(", {} (--rank chooses another)", view.reason);
  return paint(Style::Strong, rank_name(view.timeline.rank.label)) + why + "\n" + painted_rows(rows, paint);
}

std::string remarks_on(const Membership& member) {
  std::vector<std::string> remarks;
  if (member.error != 0) remarks.push_back(result_name(member.error));
  if (member.grouped != 0) remarks.push_back(counted(member.grouped, "call") + " before ncclGroupEnd");
  if (member.captured) remarks.emplace_back("captured in a graph");
  if (member.uncounted) remarks.emplace_back("positions not known");
  return fmt::to_string(fmt::join(remarks, "; "));
}

std::string communicators_text(const RankView& view, const Paint& paint) {
  Table table(
      {"COMM", "SIZE", "PLACE", "STATE", "COLLECTIVES", "FINISHED", "SENDS", "RECEIVES", "RANKS", "NOTES"},
      Style::Faint);
  const auto unless_zero = [](uint64_t count) { return count != 0 ? std::to_string(count) : ""; };
  for (const Standing& standing : view.standings) {
    const Membership& member = *standing.member;
    const std::vector<GlobalRank> ranks = member_ranks(view.job, standing.communicator);
    const int64_t unheard = int64_t{member.size} - std::ssize(ranks);
    table.add(
        {labelled_id(view.job, view.timeline.index, standing.communicator), std::to_string(member.size),
         std::to_string(member.rank), std::string(name(member.state)), std::to_string(standing.called),
         standing.finished ? std::to_string(*standing.finished) : "?", unless_zero(standing.sends),
         unless_zero(standing.receives),
         ranges_text(ranks) + (unheard > 0 ? fmt::format(" ({} unheard)", unheard) : ""), remarks_on(member)},
        member.error != 0 ? Style::Warning : Style::Plain);
  }
  return painted_lines(table.lines(), paint, "  ");
}

class HistoryWriter {
 public:
  explicit HistoryWriter(const RankView& view) : view_(view), entries_(view.timeline.entries) {
    for (const Entry& entry : entries_) keys_.push_back(look_of(entry));
  }

  std::string write(const Paint& paint) && {
    if (entries_.empty()) return "  no operations\n";
    const std::vector<bool> shown = choose();
    for (size_t begin = 0, end = 0; begin < shown.size(); begin = end) {
      while (end < shown.size() && shown[end] == shown[begin]) ++end;
      if (shown[begin]) {
        for (const Fold& line : fold(std::span(keys_).subspan(begin, end - begin), kUnlimited))
          add(line, begin);
      } else {
        table_.add_remark(fmt::format("... {} not shown (--last {} shows all)",
                                      counted(end - begin, "operation"), shown.size()));
      }
    }
    return painted_lines(table_.lines(), paint, "  ");
  }

 private:
  const std::string& site(const Entry& entry) {
    const auto [text, added] = sites_.try_emplace(entry.operation.site);
    if (added) text->second = site_text(view_.timeline.snapshot(), entry.operation.site);
    return text->second;
  }

  // Equal for operations whose lines would differ only in position and time.
  uint64_t look_of(const Entry& entry) {
    const std::string text = fmt::format(
        "{} {} {} {} {} {} {}", entry.operation.channel, traits(entry.operation.arguments.call).name,
        arguments_text(entry.operation.arguments), name(entry.progress),
        entry.stuck ? entry.operation.position + 1 : 0, entry.replayed(), site(entry));
    return hash_bytes(text.data(), text.size());
  }

  // A host that runs ahead may have queued thousands of operations behind the one that is stuck.
  [[nodiscard]] std::vector<bool> choose() const {
    const size_t count = entries_.size();
    const std::optional<size_t> last = view_.options.last;
    std::vector<bool> shown(last ? count - std::min(count, *last) : fold(keys_, kHistoryLines).front().first);
    shown.resize(count, true);
    for (size_t index = 0, stuck = 0; index < count && stuck < kStuckShown; ++index) {
      if (!entries_[index].stuck) continue;
      const size_t before = stuck++ != 0 || last ? 0 : std::min(index, kBeforeStuck);
      for (size_t i = index - before; i <= index; ++i) shown[i] = true;
    }
    return shown;
  }

  void add(const Fold& line, size_t offset) {
    if (line.rounds != 0) {
      table_.add_remark(fmt::format("... {} of the next {} lines ({} operations)",
                                    counted(line.rounds, "earlier round"), line.lines, line.count));
      return;
    }
    const Entry& first = entries_[offset + line.first];
    const Entry& entry = entries_[offset + line.first + line.count - 1];
    const bool several = line.count > 1;
    const bool numbered =
        entry.operation.position != 0 && !on_host(traits(entry.operation.arguments.call).flow);
    const Style style = entry.stuck || entry.progress == Progress::Failed ? Style::Bad
                        : entry.unfinished()                              ? Style::Warning
                                                                          : Style::Plain;
    table_.add(
        {entry.stuck ? ">" : "", entry.replayed() ? "graph" : duration_text(entry.operation.age),
         distinct_id(view_.job, view_.timeline.index, entry.communicator),
         entry_name(entry, several && numbered ? &first : nullptr) +
             (several ? fmt::format(" ({} times)", line.count) : ""),
         arguments_text(entry.operation.arguments),
         several && entry.progress == Progress::Finished ? "finished" : progress_text(entry), site(entry)},
        style);
  }

  const RankView& view_;
  const std::vector<Entry>& entries_;
  std::map<uint32_t, std::string> sites_;
  std::vector<uint64_t> keys_;
  Table table_{{"", "AGO", "COMM", "OPERATION", "ARGUMENTS", "STATE", "CALLED AT"}, Style::Faint};
};

}  // namespace

std::string show_text(const RankView& view, const Paint& paint) {
  const auto section = [&](std::string_view title, const std::string& body) {
    return fmt::format("\n{}\n{}", paint(Style::Strong, title), body);
  };
  return heading(view, paint) + section("communicators", communicators_text(view, paint)) +
         section("history", HistoryWriter(view).write(paint)) +
         section("stacks", rank_stacks_text(view.timeline, view.options.all_stacks, paint));
}

}  // namespace hangtrace::inspector::history
