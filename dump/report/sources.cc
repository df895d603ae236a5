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
  const auto has_finished_entries = [](const RankInfo& rank) {
    return rank.snapshot->detail &&
           std::ranges::count(rank.snapshot->detail->history, GpuState::Finished, &Operation::gpu) != 0;
  };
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
      if (std::ranges::any_of(report.waits, unpaired)) {
        return std::ranges::any_of(report.ranks, has_finished_entries)
                   ? "the earlier sends and receives, to pair these; raise TORCH_FR_BUFFER_SIZE"
                   : "the earlier sends and receives, to pair these; these dumps hold only unfinished "
                     "entries";
      }
      return "timing: every rank has made the call, and a stalled GPU cannot be told from the network "
             "without "
             "TORCH_NCCL_ENABLE_TIMING=1";
    default:
      return {};
  }
}

constexpr const char* kOutnumbered =
    "where the ranks that are behind are. They are more than those that wait, and may wait for each other "
    "unseen";

std::string lacking_in_pytorch_log(const Report& report) {
  const auto failed = [](const RankOperation& wait) { return membership_of(wait).error != 0; };
  const std::vector<GlobalRank> unheard = unheard_ranks(report);
  if (report.cause == Cause::Outnumbered) return kOutnumbered;
  if (!unheard.empty())
    return fmt::format(
        "a line from {}; look there first. A rank prints none if it is dead, frozen or in another log, or "
        "was ended before its own timeout",
        ranks_text(unheard));
  if (std::ranges::any_of(report.waits, failed))
    return "the cause of the error, which is a rank that ended or the network; torchrun's table shows a rank "
           "that was killed";
  if (report.cause == Cause::Uncounted)
    return "positions that compare: a line has no peer of a send or a receive, and before PyTorch 2.4 no "
           "group";
  if (report.cause == Cause::Unheard) return "a line from each member of that group";
  return "the GPUs' progress: every rank with a line has made the call, so a stalled GPU or the network "
         "holds it up, or a rank with none";
}

std::string lacking_in_ras(const Report& report) {
  if (report.cause == Cause::Outnumbered) return kOutnumbered;
  if (report.cause == Cause::NoWaitSeen)
    return "a difference between the ranks: RAS counts the collectives that were launched, and none of those "
           "is seen to be behind";
  return "the counts of all members of a job that has had no error; `ncclras -f json` names every member";
}

constexpr SourceWords kWords[] = {
    {.name = "hangtrace", .alike = "nothing: NCCL version, driver and NCCL_* settings are the same"},
    {.name = "hangtrace-lines",
     .record = "line",
     .moment = "the last line in the log",
     .alive = "alive at its last line",
     .alive_in_full = "alive at its last line in the log",
     .lacks = "earlier calls: a line in a log holds none",
     .lost_call = "its call is not in its line",
     .older_calls = "the lines hold no more",
     .alike = "nothing in NCCL version and driver; lines hold no NCCL_* settings",
     .lacking = lacking_in_logs},
    {.name = "flight-recorder",
     .moment = "the Flight Recorder dump",
     .alive = "alive at its dump",
     .alive_in_full = "alive at its dump",
     .lacks = "threads, roots, reductions and waiting times: Flight Recorder keeps none, and ages count from "
              "its last call",
     .no_stacks = "Flight Recorder keeps only those of the calls",
     .no_threads = "Flight Recorder keeps none",
     .timing = "TORCH_NCCL_ENABLE_TIMING=1",
     .lacking = lacking_in_flight_recorder,
     .caveats = {"PyTorch Flight Recorder dumps; what is unfinished in them is taken to be stuck",
                 "they lack hosts, threads, waiting times, roots, reductions, graph replays and communicator "
                 "creation"}},
    {.name = "pytorch-log",
     .record = "line",
     .moment = "its last line in PyTorch's log",
     .alive = "alive at its last line",
     .alive_in_full = "alive at its last line in the log",
     .lacks = "earlier calls, types and threads: PyTorch's log has none",
     .lost_call = "its call is not in its line",
     .older_calls = "the lines hold no more",
     .no_stacks = "PyTorch's log has none",
     .no_threads = "PyTorch's log has none",
     .lacking = lacking_in_pytorch_log,
     .caveats = {"PyTorch's log; a rank that waits in a group with no timeout yet, or outside NCCL, looks "
                 "late in it",
                 "under `hangtrace run` the report would show those waits, each rank's line and step, and "
                 "its GPU's progress"}},
    {.name = "ras",
     .record = "count",
     .moment = "the output of ncclras",
     .alive = "alive when asked",
     .alive_in_full = "alive when ncclras asked",
     .lacks = "calls and threads: RAS only counts collectives",
     .lost_call = "RAS only counts its collectives",
     .older_calls = "RAS only counts collectives",
     .no_stacks = "RAS has none",
     .no_threads = "RAS has none",
     .lacking = lacking_in_ras,
     .caveats = {"NCCL's RAS; the job is taken to be stuck, and a rank that waits in a send, a receive or a "
                 "graph looks late",
                 "under `hangtrace run` the report would show those waits, each rank's line and step, and "
                 "its GPU's progress"}},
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
  if (const auto& [what, lacks] = words_for(source_of(report)).caveats; !what.empty())
    return {{"source", std::string(what)}, {"", std::string(lacks)}};
  const auto lines = std::ranges::count(report.ranks, Source::LogLine,
                                        [](const RankInfo& rank) { return rank.snapshot->source; });
  if (lines == 0) return {};
  return {{"from logs",
           fmt::format(
               "{} of the ranks: stacks, earlier calls and a death after a rank's last line cannot be seen",
               lines == std::ssize(report.ranks) ? "all" : std::to_string(lines))}};
}

}  // namespace hangtrace
