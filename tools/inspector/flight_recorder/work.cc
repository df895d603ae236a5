#include "tools/inspector/flight_recorder/work.h"

#include <algorithm>
#include <ranges>
#include <span>

namespace hangtrace::flight_recorder {
namespace {

// A call, or the members of a coalesced group and then the entry that closes it.
using Launch = std::span<const Entry* const>;

std::vector<Launch> launches_in(const std::vector<const Entry*>& entries) {
  std::vector<Launch> launches;
  for (size_t end = entries.size(); end > 0;) {
    const Entry& last = *entries[end - 1];
    size_t begin = end - 1;
    while (begin > 0 && !entries[begin - 1]->closes && entries[begin - 1]->collectives == last.collectives &&
           entries[begin - 1]->transfers == last.transfers) {
      --begin;
    }
    launches.push_back(Launch(entries).subspan(begin, end - begin));
    end = begin;
  }
  std::ranges::reverse(launches);
  return launches;
}

int64_t sequence_number(Launch launch) {
  return static_cast<int64_t>(launch.back()->p2p ? launch.back()->transfers : launch.back()->collectives);
}

// PyTorch records a call before it makes it, and its end event afterwards. Until then the event answers
// that it has fired, so a rank that is blocked inside NCCL shows "completed". What gives that away is that
// the work has not been handed to PyTorch's watchdog.
bool is_inside_nccl(const Group& group, const std::vector<Launch>& launches) {
  const Entry& entry = *launches.back().back();
  if (group.gloo || entry.retired) return false;
  const bool completed = entry.state == State::Completed;
  if (!group.status) return completed;
  const int64_t number = sequence_number(launches.back());
  const bool ambiguous = launches.size() > 1 && sequence_number(launches[launches.size() - 2]) == number;
  return group.status->enqueued != number || (completed && ambiguous);
}

// `cut` says that the ring may have lost its first members.
Arguments merge(Launch launch, bool cut) {
  const Entry& last = *launch.back();
  if (!last.closes && launch.size() == 1) return last.arguments;
  const Launch members = launch.first(launch.size() - (last.closes ? 1 : 0));
  Arguments merged = last.arguments;
  if (members.empty() || cut) return merged;
  const Arguments& first = members.front()->arguments;
  uint64_t count = 0;
  bool one_type = true;
  for (const Entry* member : members) {
    if (member->arguments.call != first.call) return merged;
    one_type = one_type && member->arguments.type == first.type;
    count += member->arguments.count;
  }
  if (merged.call == Call::Unknown) merged = first;
  merged.type = one_type ? first.type : kUnrecorded;
  merged.count = one_type ? count : 0;
  return merged;
}

class WorkBuilder {
 public:
  explicit WorkBuilder(const Trace& trace) : trace_(trace) {}

  RankWork build() && {
    const std::vector<Entry>& entries = trace_.entries;
    std::vector<std::vector<const Entry*>> by_group(trace_.groups.size());
    for (const Entry& entry : entries) {
      by_group[entry.group].push_back(&entry);
      rank_.last = std::max({rank_.last, entry.created, entry.seen});
      rank_.timed = rank_.timed || entry.timed;
      if (entry.state == State::Completed && !entry.timed_out) last_success_ = entry.record;
      const std::optional<Status>& status = trace_.groups[entry.group].status;
      watched_ = watched_ || entry.retired || (status && status->enqueued >= 0);
    }
    if (!entries.empty()) {
      rank_.first = entries.front().created;
      rank_.wrapped = entries.front().record != 0;
      rank_.holes = entries.back().record - entries.front().record >= entries.size();
      watched_ = watched_ || entries.front().collectives + entries.front().transfers ==
                                 entries.back().collectives + entries.back().transfers;
    }
    rank_.lost = std::ranges::any_of(
        trace_.evicted, [](const Status& status) { return status.enqueued != status.completed; });
    for (size_t i = 0; i < by_group.size(); ++i) rank_.groups.push_back(build(trace_.groups[i], by_group[i]));
    return std::move(rank_);
  }

 private:
  [[nodiscard]] GpuState state_of(const Entry& entry, const Group& group, bool timed) const {
    if (group.gloo) return entry.retired ? GpuState::Finished : GpuState::Unknown;
    if (entry.state == State::Started) return GpuState::Reached;
    if (entry.state == State::Scheduled)
      return timed && !entry.retired ? GpuState::Queued : GpuState::Unknown;
    // The abort that follows a timeout ends the kernel, which then looks completed too.
    const bool aborted = watched_ && entry.timed_out && (!last_success_ || entry.record > *last_success_);
    return aborted ? GpuState::Unknown : GpuState::Finished;
  }

  GroupWork build(const Group& group, const std::vector<const Entry*>& entries) {
    GroupWork work;
    if (entries.empty()) return work;
    const std::vector<Launch> launches = launches_in(entries);
    const bool inside = watched_ && is_inside_nccl(group, launches);
    bool timed = false;
    uint64_t batches = 0;
    for (const Launch& launch : launches) {
      const Entry& last = *launch.back();
      const bool oldest = &launch == &launches.front();
      const bool entered = inside && &launch == &launches.back();
      timed = timed || last.timed;
      const auto work_for = [&](const Entry& entry, const Arguments& arguments) {
        return Work{{.id = entry.record + 1,
                     .launch = launch.front()->record + 1,
                     .arguments = arguments,
                     .site = entry.site,
                     .host = entered ? HostState::Entered : HostState::Returned,
                     .gpu = entered ? GpuState::Unknown : state_of(last, group, timed),
                     .age = rank_.last - entry.created,
                     .gpu_time = last.gpu_time},
                    last.seen};
      };
      if (last.p2p || launch.front()->p2p) {
        ++batches;
        for (const Entry* entry : launch) {
          if (!entry->closes) work.transfers.push_back(work_for(*entry, entry->arguments));
        }
        // Early versions count a batch of sends as a collective, on those ranks only that take part.
        work.uncounted = work.uncounted || !last.p2p;
        if (oldest && rank_.wrapped && last.closes) work.all_transfers = false;
      } else if (last.collectives > work.issued) {
        work.collectives.push_back(work_for(*launch.front(), merge(launch, oldest && rank_.wrapped)));
        work.collectives.back().operation.position = last.collectives;
      }
      work.issued = std::max(work.issued, last.collectives);
    }
    work.all_transfers = work.all_transfers && batches == entries.back()->transfers;
    if (!group.gloo) finish_earlier(work.collectives);
    const Entry& oldest = *launches.front().back();
    rank_.lost =
        rank_.lost || (rank_.wrapped && state_of(oldest, group, false) != GpuState::Finished &&
                       oldest.collectives + oldest.transfers > 1 && !ends_at(group, launches.front()));
    return work;
  }

  // Whether the group's counters show that the work just before this launch has finished.
  static bool ends_at(const Group& group, Launch launch) {
    return group.status && group.status->completed + 1 == sequence_number(launch);
  }

  // NCCL runs a communicator's collectives in order.
  static void finish_earlier(std::vector<Work>& collectives) {
    bool finished = false;
    for (Work& work : std::views::reverse(collectives)) {
      finished = finished || work.finished();
      if (finished) work.operation.gpu = GpuState::Finished;
    }
  }

  const Trace& trace_;
  RankWork rank_;
  bool watched_ = false;  // with TORCH_NCCL_BLOCKING_WAIT there is no watchdog, and nothing is ever retired
  std::optional<uint64_t> last_success_;
};

}  // namespace

bool Work::needs_all() const noexcept {
  const Arguments& arguments = operation.arguments;
  return (arguments.count != 0 || arguments.type == kUnrecorded) &&
         (arguments.call == Call::AllReduce || arguments.call == Call::AllGather ||
          arguments.call == Call::ReduceScatter);
}

const Work* GroupWork::collective_at(uint64_t position) const {
  const auto found = std::ranges::lower_bound(collectives, position, {},
                                              [](const Work& work) { return work.operation.position; });
  return found != collectives.end() && found->operation.position == position ? &*found : nullptr;
}

RankWork work_of(const Trace& trace) { return WorkBuilder(trace).build(); }

}  // namespace hangtrace::flight_recorder
