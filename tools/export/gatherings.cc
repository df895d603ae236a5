#include "tools/export/gatherings.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "dump/analysis/launches.h"

namespace hangtrace::cli {
namespace {

std::vector<const Snapshot*> snapshots_of(const Report& report) {
  std::vector<const Snapshot*> snapshots;
  std::unordered_set<const Snapshot*> seen;
  for (const RankInfo& rank : report.ranks) {
    if (seen.insert(rank.snapshot).second) snapshots.push_back(rank.snapshot);
  }
  return snapshots;
}

bool holds_up_although_present(Cause cause) {
  return cause == Cause::Gone || cause == Cause::Silent || cause == Cause::GpuFault ||
         cause == Cause::Exited || cause == Cause::Left || cause == Cause::Late || cause == Cause::InsideNccl;
}

// Asks the analysis about the same snapshots again, as a report keeps only one way through its graph.
class Meetings {
 public:
  explicit Meetings(const Report& report) : job_(snapshots_of(report), report.round), launches_(job_) {
    for (uint32_t rank = 0; rank < job_.ranks.size(); ++rank)
      index_[{&job_.snapshot_of(rank), job_.ranks[rank].device}] = rank;
    labels_.resize(job_.ranks.size());
    for (const RankInfo& rank : report.ranks) labels_[index_.at({rank.snapshot, rank.device})] = rank.label;
  }

  // That of the rank's pending operation on the same channel; the very same one, if it is pending.
  const Meeting* of(const RankOperation& at) {
    const Meeting* found = nullptr;
    for (const uint32_t launch : launches_.of_rank(index_.at({at.rank.snapshot, at.rank.device}))) {
      for (const Operation* operation : launches_[launch].operations) {
        if (operation->channel != at.operation.channel) continue;
        found = &launches_.meeting(launches_[launch], *operation);
        if (operation->position == at.operation.position) return found;
      }
    }
    return found;
  }

  [[nodiscard]] Gathering convene(const Meeting& meeting, const std::map<GlobalRank, Cause>& ends) const {
    Gathering gathering;
    for (const Attendee& attendee : meeting.attendees) {
      if (attendee.member == nullptr) {
        ++gathering.unheard;
        continue;
      }
      const GlobalRank label = labels_[attendee.member->rank];
      const auto end = ends.find(label);
      if (attendee.arrival < Arrival::Present ||
          (attendee.arrival != Arrival::Finished && end != ends.end() &&
           holds_up_although_present(end->second)))
        gathering.needed.push_back(label);
    }
    std::ranges::sort(gathering.needed);
    gathering.needed.erase(std::ranges::unique(gathering.needed).begin(), gathering.needed.end());
    return gathering;
  }

 private:
  Job job_;
  Launches launches_;
  std::map<std::pair<const Snapshot*, int32_t>, uint32_t> index_;
  std::vector<GlobalRank> labels_;
};

}  // namespace

std::vector<Gathering> gather(const Report& report, const std::map<GlobalRank, Cause>& ends) {
  if (report.waits.empty()) return {};
  Meetings meetings(report);
  std::vector<Gathering> gatherings;
  std::unordered_map<const Meeting*, size_t> numbers;
  const auto has_sites = [](const RankOperation& at) {
    return at.rank.snapshot->detail && !at.rank.snapshot->detail->sites.empty();
  };
  for (size_t i = 0; i < report.waits.size(); ++i) {
    const RankOperation& wait = report.waits[i];
    const Meeting* meeting = meetings.of(wait);
    if (meeting == nullptr) continue;
    const auto [entry, added] = numbers.try_emplace(meeting, gatherings.size());
    if (added) gatherings.push_back(meetings.convene(*meeting, ends));
    Gathering& gathering = gatherings[entry->second];
    gathering.waits.push_back(i);
    if (added || (!has_sites(*gathering.example) && has_sites(wait))) gathering.example = &wait;
  }
  for (size_t i = 0; i < report.chain.size(); ++i) {
    const auto entry = numbers.find(meetings.of(report.chain[i].example));
    if (entry == numbers.end()) continue;
    gatherings[entry->second].example = &report.chain[i].example;
    gatherings[entry->second].link = i;
  }
  return gatherings;
}

}  // namespace hangtrace::cli
