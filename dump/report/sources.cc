#include "dump/report/sources.h"

#include <fmt/format.h>

#include "dump/report/words.h"

namespace hangtrace {
namespace {

std::string lacking_in_logs(const Report& report) {
  std::vector<GlobalRank> ranks;
  if (report.cause == Cause::Unheard) {
    ranks = unheard_ranks(report);
    return fmt::format(
        "a line from {}; look there first. A rank prints none if it has died, exited or frozen, still makes "
        "calls or has made none, or writes to another log",
        ranks.empty() ? "every member" : ranks_text(ranks));
  }
  if (report.cause != Cause::Uncounted) return {};
  for (const Culprit& end : report.others) {
    if (end.cause == Cause::Uncounted && !end.rank.snapshot->knows().all_state)
      ranks.push_back(end.rank.label);
  }
  if (ranks.empty()) return {};
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return fmt::format(
      "the present state of {}; look there first. The last line is outdated or holds too little",
      ranks_text(ranks));
}

std::string lacking_in_flight_recorder(const Report& report) {
  const auto unpaired = [](const RankOperation& wait) { return wait.operation.position == 0; };
  switch (report.cause) {
    case Cause::Unheard: {
      const std::vector<GlobalRank> ranks = unheard_ranks(report);
      return fmt::format(
          "a dump from {}; look there first. A rank writes none if it is dead or frozen, or holds the GIL",
          ranks.empty() ? "every member" : ranks_text(ranks));
    }
    case Cause::Uncounted:
      return "a rank's place in a process group: its dump is older than the others, or no longer holds the "
             "group";
    case Cause::Unmarked:
      if (std::ranges::any_of(report.waits, unpaired))
        return "the earlier sends and receives, to pair these; raise TORCH_FR_BUFFER_SIZE";
      return "timing: every rank has made the call, and a stalled GPU cannot be told from the network "
             "without "
             "TORCH_NCCL_ENABLE_TIMING=1";
    default:
      return {};
  }
}

constexpr SourceWords kWords[] = {
    {.alike = "nothing: NCCL version, driver and NCCL_* settings are the same"},
    {.record = "line",
     .moment = "the last line in the log",
     .alive = "alive at its last line",
     .alive_in_full = "alive at its last line in the log",
     .lacks = "earlier calls: a line in a log holds none",
     .lost_call = "its call is not in its line",
     .older_calls = "the lines hold no more",
     .alike = "nothing in NCCL version and driver; lines hold no NCCL_* settings",
     .lacking = lacking_in_logs},
    {.moment = "the Flight Recorder dump",
     .alive = "alive at its dump",
     .alive_in_full = "alive at its dump",
     .lacks = "threads, roots, reductions and waiting times: Flight Recorder keeps none, and ages count from "
              "its last call",
     .no_stacks = "Flight Recorder keeps only those of the calls",
     .no_threads = "Flight Recorder keeps none",
     .timing = "TORCH_NCCL_ENABLE_TIMING=1",
     .lacking = lacking_in_flight_recorder},
};
static_assert(std::size(kWords) == std::size(kKnowledge));

}  // namespace

const SourceWords& words_for(Source source) noexcept { return kWords[row_of(source)]; }

Source source_of(const Report& report) noexcept {
  Source source = Source::Library;
  for (const RankInfo& rank : report.ranks) source = std::max(source, rank.snapshot->source);
  return source;
}

std::vector<std::pair<std::string_view, std::string>> source_caveats(const Report& report) {
  if (source_of(report) == Source::FlightRecorder) {
    return {{"source", "PyTorch Flight Recorder dumps; what is unfinished in them is taken to be stuck"},
            {"",
             "they lack hosts, threads, waiting times, roots, reductions, graph replays and communicator "
             "creation"}};
  }
  const auto lines = std::ranges::count(report.ranks, Source::LogLine,
                                        [](const RankInfo& rank) { return rank.snapshot->source; });
  if (lines == 0) return {};
  return {{"from logs",
           fmt::format(
               "{} of the ranks: stacks, earlier calls and a death after a rank's last line cannot be seen",
               lines == std::ssize(report.ranks) ? "all" : std::to_string(lines))}};
}

}  // namespace hangtrace
