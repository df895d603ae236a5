#include "tools/inspector/verbs/stragglers/timings.h"

#include <algorithm>
#include <bit>

#include "dump/analysis/history.h"
#include "dump/analysis/job.h"

namespace hangtrace::inspector::stragglers {
namespace {

using Launch = std::span<const Operation* const>;

// Time inside NCCL, and the number of launches that are missing from it.
struct Spent {
  std::chrono::duration<double> time{};
  int64_t untimed = 0;

  Spent operator-(const Spent& other) const { return {time - other.time, untimed - other.untimed}; }
  void add(std::optional<Duration> more) {
    time += more.value_or(Duration{});
    untimed += more ? 0 : 1;
  }
};

struct RankClock {
  Spent total;
  std::unordered_map<uint64_t, Spent> by_stream;
  bool has_graphs = false;  // replays wait too, and leave no times
  bool is_mixed = false;    // equal positions are not the same operation
};

// One membership, as its history is read.
struct Member {
  uint32_t rank = 0;
  bool has_met = false;
  uint64_t stream = 0;  // this and the totals below are as of its last meeting
  Spent total;
  Spent on_other_streams;
  Spent carried;
  Spent in_rooted;  // since then
  uint64_t meetings = 0;
  std::vector<std::pair<Sample, Duration>> collectives;  // with their ages
  std::vector<std::pair<Sample, Duration>> receives;
};

uint64_t total_bytes(const Arguments& arguments, int32_t ranks) {
  constexpr Call kCountPerRank[] = {Call::AllGather, Call::ReduceScatter, Call::AlltoAll, Call::Gather,
                                    Call::Scatter};
  return bytes(arguments) * (std::ranges::count(kCountPerRank, arguments.call) != 0 ? ranks : 1);
}

Kind kind_of(Launch launch, int32_t ranks) {
  const Arguments& first = launch.front()->arguments;
  Kind kind{.call = has_peer(traits(first.call).flow) ? Call::Recv : first.call,
            .root = traits(first.call).rooted ? first.peer : 0};
  for (const Operation* operation : launch) {
    const CallTraits& call = traits(operation->arguments.call);
    if (call.flow == Flow::Send) continue;
    if (operation->arguments.call != kind.call) kind.call = Call::Unknown;
    kind.bytes += total_bytes(operation->arguments, ranks);
    kind.meeting = kind.meeting || (call.flow == Flow::Collective && !call.rooted);
    ++kind.operations;
  }
  return kind;
}

std::vector<const Snapshot*> snapshots_of(const Report& job) {
  std::vector<const Snapshot*> snapshots;
  snapshots.reserve(job.ranks.size());
  for (const RankInfo& rank : job.ranks) snapshots.push_back(rank.snapshot);
  return snapshots;
}

}  // namespace

// Reads one process's history, oldest first.
class Timings::Reader {
 public:
  Reader(Timings& timings, const Snapshot& snapshot) : timings_(timings), snapshot_(snapshot) {
    for (const Membership& membership : snapshot.memberships) {
      members_.push_back({.rank = rank_on(membership.device)});
      clocks_[members_.back().rank].has_graphs |= membership.captured && membership.size > 1;
      clocks_[members_.back().rank].is_mixed |= timings_.mixed_.contains(membership.id);
    }
    for (const Shape& shape : snapshot.detail->shapes) {
      if (shape.first == 0) continue;
      uint64_t& first =
          first_uses_.try_emplace(use_of(shape.channel, shape.arguments), shape.first).first->second;
      first = std::min(first, shape.first);
    }
  }

  void read() && {
    const std::vector<Operation> history = snapshot_.detail->history.unpacked();
    std::vector<const Operation*> operations;
    for (const Operation& operation : history) {
      if (operation.id != 0 && snapshot_.memberships[membership_of(operation)].size > 1)
        operations.push_back(&operation);
    }
    std::ranges::stable_sort(operations, {}, &Operation::launch);
    for (auto begin = operations.begin(); begin != operations.end();) {
      const auto end = std::find_if(begin, operations.end(),
                                    [&](const Operation* next) { return next->launch != (*begin)->launch; });
      read_launch({begin, end});
      begin = end;
    }
    if (!operations.empty()) keep(operations.front()->age, operations.back()->age);
    timings_.coverage.ranks += timings_.ranks_.count(snapshot_.instance);
    for (const auto& [rank, clock] : clocks_) timings_.coverage.ranks_with_graphs += clock.has_graphs ? 1 : 0;
  }

 private:
  using Use = std::tuple<uint32_t, Call, uint64_t>;

  // NCCL connects when it first needs an algorithm, which it chooses by call and size.
  static Use use_of(uint32_t channel, const Arguments& arguments) {
    return {channel, arguments.call, std::bit_width(bytes(arguments))};
  }

  [[nodiscard]] bool is_first_use(const Operation* operation) const {
    const auto first = first_uses_.find(use_of(operation->channel, operation->arguments));
    return operation->position == 1 || (first != first_uses_.end() && first->second == operation->position);
  }

  [[nodiscard]] uint32_t rank_on(int32_t device) const {
    const auto [begin, end] = timings_.ranks_.equal_range(snapshot_.instance);
    const auto found = std::find_if(
        begin, end, [&](const auto& entry) { return timings_.job_.ranks[entry.second].device == device; });
    return (found != end ? found : begin)->second;
  }

  [[nodiscard]] uint32_t membership_of(const Operation& operation) const {
    return snapshot_.channels[operation.channel].membership;
  }
  [[nodiscard]] Flow flow_of(const Operation* operation) const {
    return snapshot_.channels[operation->channel].flow;
  }

  // Also counts the launch, by why it has no time.
  std::optional<Duration> time_of(Launch launch) {
    const Operation& first = *launch.front();
    if (on_host(flow_of(&first))) return first.host_time;
    if (first.aborted || first.host != HostState::Returned || first.gpu == GpuState::Queued ||
        first.gpu == GpuState::Reached) {
      return std::nullopt;
    }
    Coverage& coverage = timings_.coverage;
    ++coverage.launches;
    coverage.point_to_point += has_peer(flow_of(&first)) ? 1 : 0;
    // The marks of all a launch's streams share one entry of the ring.
    const bool one_stream = std::ranges::all_of(launch, [&](const Operation* other) {
      return other->stream == first.stream &&
             members_[membership_of(*other)].rank == members_[membership_of(first)].rank;
    });
    if (one_stream && first.gpu_time > Duration{}) {
      ++coverage.timed;
      return first.gpu_time;
    }
    ++(first.gpu == GpuState::Unknown  ? coverage.unmarked
       : !one_stream                   ? coverage.on_several_streams
       : snapshot_.marks != Marks::All ? coverage.over_budget
                                       : coverage.half_marked);
    return std::nullopt;
  }

  void read_launch(Launch launch) {
    const Operation& first = *launch.front();
    const std::optional<Duration> time = time_of(launch);
    const Membership& membership = snapshot_.memberships[membership_of(first)];
    Member& member = members_[membership_of(first)];
    RankClock& clock = clocks_[member.rank];
    const Spent before = clock.total;
    clock.total.add(time);
    clock.by_stream[first.stream].add(time);
    for (const Operation* other : launch.subspan(1)) {
      const uint32_t rank = members_[membership_of(*other)].rank;
      if (rank != member.rank) clocks_[rank].total.add(std::nullopt);
    }

    const bool collective = std::ranges::all_of(launch, [&](const Operation* other) {
      return other->channel == first.channel && flow_of(other) == Flow::Collective;
    });
    const bool point_to_point = std::ranges::all_of(launch, [&](const Operation* other) {
      return membership_of(*other) == membership_of(first) && has_peer(flow_of(other));
    });
    if (!collective && !point_to_point) return;
    const Kind kind = kind_of(launch, membership.size);
    Sample sample{.position = static_cast<uint32_t>(first.position),
                  .rank = member.rank,
                  .is_root = kind.root == membership.rank,
                  .time = time.value_or(Duration{})};
    if (kind.meeting) {
      meet(member, first.stream, before, sample);
    } else if (collective) {
      member.in_rooted.add(time);
    }
    if (!time || first.position == 0 || kind.operations == 0 ||
        std::ranges::any_of(launch, [&](const Operation* one) { return is_first_use(one); })) {
      return;
    }
    sample.kind = number_of(kind);
    sample.site = number_of_site(first.site);
    (collective ? member.collectives : member.receives).emplace_back(sample, first.age);
  }

  // All members leave a meeting together, so only what a rank did since can make it late for the next.
  void meet(Member& member, uint64_t stream, const Spent& before, Sample& sample) {
    RankClock& clock = clocks_[member.rank];
    if (member.has_met) {
      const Spent since = before - member.total;
      sample.in_rooted = member.in_rooted.time;
      sample.elsewhere = (since - member.in_rooted).time;
      sample.carried = member.carried.time;
      sample.complete =
          since.untimed == 0 && member.carried.untimed == 0 && !clock.has_graphs && !clock.is_mixed;
    }
    const Spent on_other_streams = clock.total - clock.by_stream[stream];
    member.carried = member.has_met && stream == member.stream ? on_other_streams - member.on_other_streams
                                                               : before - member.total;
    member.has_met = true;
    member.stream = stream;
    member.total = clock.total;
    member.on_other_streams = on_other_streams;
    member.in_rooted = {};
    ++member.meetings;
  }

  uint32_t number_of(const Kind& kind) {
    const auto [entry, added] = timings_.kind_numbers_.try_emplace(kind, timings_.kinds.size());
    if (added) timings_.kinds.push_back(kind);
    return entry->second;
  }

  uint32_t number_of_site(uint32_t site) {
    const auto [own, new_here] = sites_.try_emplace(site);
    if (!new_here) return own->second;
    const auto [shared, new_in_job] = timings_.sites_by_key_.try_emplace(site_key(snapshot_, site));
    if (new_in_job) {
      const auto [named, new_text] =
          timings_.sites_by_text_.try_emplace(timings_.site_text_(snapshot_, site), timings_.sites.size());
      if (new_text) timings_.sites.push_back(named->first);
      shared->second = named->second;
    }
    return own->second = shared->second;
  }

  // Each communicator gets an equal share, so that a busy one does not crowd out one that is used once a
  // step.
  void keep(Duration oldest, Duration newest) {
    size_t lists = 0;
    for (const Member& member : members_)
      lists += (member.collectives.empty() ? 0 : 1) + (member.receives.empty() ? 0 : 1);
    const size_t share =
        std::max<size_t>(timings_.samples_each_ * clocks_.size() / std::max<size_t>(lists, 1), 1);
    const auto append = [&](const auto& samples, std::deque<Sample>& kept) {
      const size_t dropped = samples.size() - std::min(samples.size(), share);
      for (const auto& [sample, age] : std::span(samples).subspan(dropped)) kept.push_back(sample);
      timings_.coverage.dropped += dropped;
      return Seconds((dropped == 0 ? oldest : samples[dropped].second) - newest);
    };
    for (size_t i = 0; i < members_.size(); ++i) {
      const Membership& membership = snapshot_.memberships[i];
      Communicator& communicator = timings_.communicators[timings_.identities_.canonical(membership.id)];
      communicator.size = std::max(communicator.size, membership.size);
      ++communicator.members;
      communicator.meetings = std::max(communicator.meetings, members_[i].meetings);
      communicator.span =
          std::max(communicator.span, append(members_[i].collectives, communicator.collectives));
      append(members_[i].receives, communicator.receives);
    }
  }

  Timings& timings_;
  const Snapshot& snapshot_;
  std::vector<Member> members_;           // by membership
  std::map<uint32_t, RankClock> clocks_;  // by rank
  std::map<Use, uint64_t> first_uses_;
  std::unordered_map<uint32_t, uint32_t> sites_;
};

Timings::Timings(const Report& job, SiteText site_text, size_t samples)
    : job_(job),
      site_text_(std::move(site_text)),
      samples_each_(samples / std::max<size_t>(job.ranks.size(), 1)),
      identities_(snapshots_of(job)),
      mixed_(Job(job.snapshots(), 0).mixed_ids()) {
  for (uint32_t rank = 0; rank < job.ranks.size(); ++rank)
    ranks_.emplace(job.ranks[rank].snapshot->instance, rank);
}

void Timings::add(const Snapshot& snapshot) {
  if (snapshot.detail && ranks_.contains(snapshot.instance)) Reader(*this, snapshot).read();
}

}  // namespace hangtrace::inspector::stragglers
