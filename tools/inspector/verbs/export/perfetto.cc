#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "dump/report/headline.h"
#include "dump/report/json_values.h"
#include "dump/report/places.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/export/formats.h"
#include "tools/inspector/verbs/export/output.h"
#include "tools/inspector/verbs/export/subjects.h"
#include "tools/inspector/verbs/export/timeline.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kMaxRanks = 256;
constexpr size_t kMaxLaunches = 65536;  // of all ranks together
constexpr size_t kGroupedCallsNamed = 8;

double microseconds(Duration duration) { return static_cast<double>(duration.count()) / 1000; }

std::string slice_name(const Slice& slice) {
  const std::string_view alarm = slice.stuck ? "STUCK " : slice.disputed ? "MISMATCH " : "";
  const bool plain = slice.outcome == Outcome::Returned || slice.outcome == Outcome::Timed;
  // Perfetto colours slices by name, and sums them by name, so ordinary ones go without their position.
  if (alarm.empty() && (plain || slice.outcome == Outcome::Untimed)) {
    return slice.operations.size() == 1 ? std::string(traits(slice.operations[0]->arguments.call).name)
                                        : "group";
  }
  return fmt::format("{}{}{}", alarm, title(slice), plain ? "" : fmt::format(" ({})", name(slice.outcome)));
}

// A rank is a process, and each of its threads and streams is a thread.
class Trace {
 public:
  explicit Trace(const Timeline& timeline) : start_(timeline.start) {}

  void add_verdict(const Report& report, const std::vector<std::string>& notes) {
    add_process("hangtrace");
    add_thread("verdict");
    Json args{{"ranks_heard", report.ranks.size()}, {"ranks_expected", report.ranks_expected}};
    for (size_t i = 0; i < notes.size(); ++i) args[fmt::format("note {}", i + 1)] = notes[i];
    add_slice(fmt::format("{}: {}", name(report.verdict), headline(report)), "verdict", start_, -start_,
              args);
  }

  void add_row(const Row& row, bool culprit, size_t digits) {
    // Perfetto orders processes by name.
    const std::string& host = row.rank.snapshot->host;
    add_process(fmt::format("rank {:0{}}{}{}", static_cast<int32_t>(row.rank.label), digits,
                            culprit ? " (culprit)" : "", host.empty() ? "" : " on " + printable(host)));
    if (row.absence) {
      add_thread("state");
      add_slice(row.absence->text, "state", row.absence->start, row.absence->length, Json::object());
    }
    sites_.clear();
    for (const Track& track : row.tracks) {
      add_thread(track.name);
      for (const Slice& slice : track.slices) {
        const std::string category =
            fmt::format("{}{}", track.on_gpu ? "gpu" : "host", slice.stuck ? ",stuck" : "");
        add_slice(slice_name(slice), category, slice.start, slice.length, describe(row.rank, slice));
      }
    }
  }

  std::string finish(const Json& about) && {
    return fmt::format("{{\"traceEvents\":[{}\n],\n\"otherData\":{}}}\n", events_, json_line(about));
  }

 private:
  void add(const Json& event) {
    events_ += events_.empty() ? "\n" : ",\n";
    events_ += json_line(event);
  }

  void add_metadata(const char* kind, const Json& args) {
    add({{"ph", "M"}, {"name", kind}, {"pid", process_}, {"tid", thread_}, {"args", args}});
  }

  // Processes and threads share one sequence of numbers, as they do on Linux.
  void add_process(const std::string& title) {
    process_ = ++thread_;
    add({{"ph", "M"}, {"name", "process_name"}, {"pid", process_}, {"args", {{"name", title}}}});
    add({{"ph", "M"},
         {"name", "process_sort_index"},
         {"pid", process_},
         {"args", {{"sort_index", process_}}}});
  }

  void add_thread(const std::string& title) {
    ++thread_;
    add_metadata("thread_name", {{"name", title}});
    add_metadata("thread_sort_index", {{"sort_index", thread_}});
  }

  // Both ends are rounded down to whole microseconds, so that no reader's rounding makes neighbours overlap.
  void add_slice(const std::string& title, const std::string& category, Duration start, Duration length,
                 Json args) {
    const int64_t from = (start - start_) / std::chrono::microseconds(1);
    const int64_t to = (start + length - start_) / std::chrono::microseconds(1);
    Json event{{"ph", to > from ? "X" : "i"},
               {"name", title},
               {"cat", category},
               {"pid", process_},
               {"tid", thread_},
               {"ts", from}};
    if (to > from) {
      event["dur"] = to - from;
    } else {
      event["s"] = "t";
    }
    event["args"] = std::move(args);
    add(event);
  }

  Json describe(const RankInfo& rank, const Slice& slice) {
    const Operation& first = *slice.operations.front();
    Json args{{"operation", title(slice)},
              {"state", name(slice.outcome)},
              {"communicator", short_id(membership_of({rank, first}).id)}};
    if (std::string arguments = arguments_text(first.arguments); !arguments.empty())
      args["arguments"] = std::move(arguments);
    const auto [site, added] = sites_.try_emplace(first.site);
    if (added) site->second = site_text(*rank.snapshot, first.site);
    if (!site->second.empty()) args["call_site"] = site->second;
    if (slice.outcome == Outcome::Timed) args["gpu_time_us"] = microseconds(slice.length);
    if (slice.outcome == Outcome::Failed) args["error"] = result_name(first.result);
    if (slice.stuck && rank.snapshot->knows().ages) args["waited_us"] = microseconds(first.waited);
    if (slice.operations.size() > 1) {
      for (const Operation* operation : slice.operations | std::views::take(kGroupedCallsNamed))
        args["group"].push_back(operation_name(*operation));
    }
    return args;
  }

  Duration start_;
  std::string events_;
  size_t process_ = 0;
  size_t thread_ = 0;
  std::map<uint32_t, std::string> sites_;  // of the current rank
};

}  // namespace

void export_perfetto(Findings& findings, const std::string& out) {
  const std::vector<RankInfo> ranks = load_subjects(findings, kMaxRanks);
  const Report& report = findings.job();
  const Timeline timeline = make_timeline(report, ranks, kMaxLaunches / std::max<size_t>(ranks.size(), 1));
  resolve_symbols(report, timeline.callers(), false);

  Trace trace(timeline);
  trace.add_verdict(report, timeline.notes);
  const std::vector<GlobalRank> culprits = report.culprit_ranks();
  const size_t digits = std::to_string(static_cast<int32_t>(report.ranks.back().label)).size();
  for (const Row& row : timeline.rows)
    trace.add_row(row, std::ranges::binary_search(culprits, row.rank.label), digits);
  write_output_file(out, std::move(trace).finish({{"generator", "hangtrace " HANGTRACE_VERSION},
                                                  {"job", full_id(report.job)},
                                                  {"verdict", name(report.verdict)},
                                                  {"culprits", culprits},
                                                  {"ranks_heard", report.ranks.size()},
                                                  {"ranks_shown", ranks.size()},
                                                  {"notes", timeline.notes}}));
  if (ranks.size() < report.ranks.size()) {
    fmt::print(stderr,
               "hangtrace: the trace has {} of {} ranks; its verdict slice says what else is left out\n",
               ranks.size(), report.ranks.size());
  }
}

}  // namespace hangtrace::inspector
