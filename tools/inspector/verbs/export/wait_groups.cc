#include "tools/inspector/verbs/export/wait_groups.h"

#include <algorithm>
#include <unordered_map>

#include "dump/analysis/launches.h"

namespace hangtrace::inspector {
namespace {

bool holds_up_although_present(Cause cause) {
  return cause == Cause::Gone || cause == Cause::Silent || cause == Cause::GpuFault ||
         cause == Cause::Exited || cause == Cause::Left || cause == Cause::Late || cause == Cause::InsideNccl;
}

// Asks the analysis about the same snapshots again, as a report keeps only one way through its graph.
class Meetings {
 public:
  explicit Meetings(const Report& report) : job_(report.snapshots(), report.round), launches_(job_) {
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

  [[nodiscard]] WaitGroup make_group(const Meeting& meeting, const std::map<GlobalRank, Cause>& ends) const {
    WaitGroup group;
    for (const Attendee& attendee : meeting.attendees) {
      if (attendee.member == nullptr) {
        ++group.unheard;
        continue;
      }
      const GlobalRank label = labels_[attendee.member->rank];
      const auto end = ends.find(label);
      if (attendee.arrival < Arrival::Present ||
          (attendee.arrival != Arrival::Finished && end != ends.end() &&
           holds_up_although_present(end->second)))
        group.needed.push_back(label);
    }
    std::ranges::sort(group.needed);
    group.needed.erase(std::ranges::unique(group.needed).begin(), group.needed.end());
    return group;
  }

 private:
  Job job_;
  Launches launches_;
  std::map<std::pair<const Snapshot*, int32_t>, uint32_t> index_;
  std::vector<GlobalRank> labels_;
};

}  // namespace

std::vector<WaitGroup> group_waits(const Report& report, const std::map<GlobalRank, Cause>& ends) {
  if (report.waits.empty()) return {};
  Meetings meetings(report);
  std::vector<WaitGroup> groups;
  std::unordered_map<const Meeting*, size_t> numbers;
  const auto has_sites = [](const RankOperation& at) {
    return at.rank.snapshot->detail && !at.rank.snapshot->detail->sites.empty();
  };
  for (size_t i = 0; i < report.waits.size(); ++i) {
    const RankOperation& wait = report.waits[i];
    const Meeting* meeting = meetings.of(wait);
    if (meeting == nullptr) continue;
    const auto [entry, added] = numbers.try_emplace(meeting, groups.size());
    if (added) groups.push_back(meetings.make_group(*meeting, ends));
    WaitGroup& group = groups[entry->second];
    group.waits.push_back(i);
    if (added || (!has_sites(*group.example) && has_sites(wait))) group.example = &wait;
  }
  for (size_t i = 0; i < report.chain.size(); ++i) {
    const auto entry = numbers.find(meetings.of(report.chain[i].example));
    if (entry == numbers.end()) continue;
    groups[entry->second].example = &report.chain[i].example;
    groups[entry->second].link = i;
  }
  return groups;
}

}  // namespace hangtrace::inspector
