#include "tools/inspector/verbs/export/subjects.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "dump/report/groups.h"
#include "dump/report/sources.h"
#include "dump/report/words.h"
#include "tools/inspector/input/symbols.h"

namespace hangtrace::inspector {
namespace {

std::set<GlobalRank> choose(const Report& report, size_t limit) {
  std::set<GlobalRank> chosen;
  // No kind of rank may crowd out the others.
  const auto take = [&](const auto& items, auto rank_of) {
    for (const auto& item : items | std::views::take(limit / 4)) {
      const RankInfo& rank = std::invoke(rank_of, item);
      if (rank.snapshot != nullptr && chosen.size() < limit) chosen.insert(rank.label);
    }
  };
  take(report.culprits, &Culprit::rank);
  if (report.mismatch) take(report.mismatch->sides, &Side::example);
  take(std::views::reverse(report.chain), [](const Link& link) { return link.example.rank; });
  take(report.others, &Culprit::rank);
  const size_t room = std::min(limit - chosen.size(), report.ranks.size());
  for (size_t i = 0; i < room; ++i) chosen.insert(report.ranks[i * report.ranks.size() / room].label);
  for (const RankInfo& rank : report.ranks) {
    if (chosen.size() < limit) chosen.insert(rank.label);
  }
  return chosen;
}

std::vector<RankInfo> ranks_among(const Report& report, const std::set<GlobalRank>& labels) {
  std::vector<RankInfo> ranks;
  std::ranges::copy_if(report.ranks, std::back_inserter(ranks),
                       [&](const RankInfo& rank) { return labels.contains(rank.label); });
  return ranks;
}

}  // namespace

std::vector<RankInfo> load_subjects(Findings& findings, size_t limit) {
  const std::set<GlobalRank> labels = choose(findings.job(), limit);
  std::vector<const Snapshot*> snapshots;
  for (const RankInfo& rank : ranks_among(findings.job(), labels)) snapshots.push_back(rank.snapshot);
  findings.load_detail(snapshots);

  std::vector<RankInfo> ranks = ranks_among(findings.job(), labels);
  const std::vector<GlobalRank> culprits = findings.job().culprit_ranks();
  std::ranges::stable_partition(
      ranks, [&](const RankInfo& rank) { return std::ranges::binary_search(culprits, rank.label); });
  return ranks;
}

void resolve_symbols(const Report& report, std::vector<RankOperation> operations, bool every_thread) {
  Report wider = report;
  std::ranges::move(operations, std::back_inserter(wider.waits));
  Symbols().resolve(wider, every_thread);
}

std::string_view cause_text(const Culprit& end) {
  switch (end.cause) {
    case Cause::NotCalled:
      // A graph replay is seen only once the GPU reaches it.
      if (end.rank.snapshot != nullptr &&
          std::ranges::any_of(end.rank.snapshot->channels, &Channel::replayed))
        return "has not launched, or not reached, the operation";
      return "has not made the call";
    case Cause::NeverJoined:
      return "has not joined the communicator";
    case Cause::Exited:
      return "exited without finishing it";
    case Cause::Left:
      return "left the communicator";
    case Cause::Late:
      return "called after the others had given up";
    case Cause::Gone:
      return "vanished";
    case Cause::Silent:
      return "has no heartbeat";
    case Cause::GpuBehind:
      return "called, but its device has not got there";
    case Cause::GpuFault:
      return "has a GPU that faulted";
    case Cause::Overtaken:
      return "has not finished what its peers have";
    case Cause::NoWaitSeen:
    case Cause::Outnumbered:
      return "may be late, or wait unseen";
    case Cause::Cycle:
      return "waits in a cycle";
    case Cause::OppositeOrder:
    case Cause::OrderDiffers:
      return "uses communicators in another order than its peers";
    case Cause::Disagrees:
    case Cause::NoMajority:
      return "disagrees about an operation";
    case Cause::StoppedProxy:
      return "has a proxy thread that does not run";
    case Cause::BrokenLink:
      return "is at the end of a broken link";
    case Cause::NoProgress:
      return "is in the operation";
    case Cause::Unheard:
      return "left no record";
    case Cause::Uncounted:
      return "is at an unknown position";
    case Cause::InsideNccl:
      return "is inside NCCL, for no reason that can be seen";
    case Cause::Graphs:
      return "waits until the communicator's graphs are destroyed";
    case Cause::Unmarked:
      return "is late or waits for its device; no marks tell which";
    case Cause::Stretch:
      return "is somewhere in a stretch without marks";
    case Cause::Victim:
      return "gave up on its peers";
    case Cause::Stale:
    case Cause::Outrun:
      return "has not been heard lately";
    case Cause::Terminated:
      return "was ended by hangtrace";
    case Cause::StillMoving:
      break;
  }
  return "was still moving";
}

std::string presence_text(const RankInfo& rank) {
  if (rank.snapshot == nullptr) return "no record";
  if (rank.presence != Presence::Running) return absence_text(rank);
  return std::string(words_for(rank.snapshot->source).alive_in_full);
}

std::string communicator_text(const RankOperation& at) {
  if (at.operation.is_outside()) return "outside NCCL";
  const Membership& member = membership_of(at);
  return fmt::format("{} ({})", group_name(member), counted(member.size, "rank"));
}

}  // namespace hangtrace::inspector
