#include "dump/analysis/job.h"

#include <algorithm>
#include <csignal>
#include <numeric>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "dump/analysis/deaths.h"
#include "dump/analysis/grouping.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

uint64_t channel_key(uint32_t membership, Flow flow, int32_t peer) {
  return uint64_t{membership} << 40 | uint64_t{static_cast<uint8_t>(flow)} << 32 |
         static_cast<uint32_t>(peer);
}

template <class T>
std::span<T> cut_off(std::span<T>& rest, size_t count) {
  return std::exchange(rest, rest.subspan(count)).first(count);
}

// A process that is heard of later was not frozen for good. If it was cut off, it was not frozen at all.
bool refutes(const Snapshot& snapshot, const Sighting& sighting, uint32_t round) {
  return !sighting.gone && sighting.pulse != Duration{} && (round == 0 || snapshot.cut_off) &&
         snapshot.pulse - sighting.pulse > stale_after(snapshot.timeout);
}

// Then the launcher counted nodes or pods, each of which started several ranks.
bool outnumbers_launcher(const Snapshot& snapshot) {
  return snapshot.launcher_size > 0 &&
         std::ranges::any_of(snapshot.memberships, [&](const Membership& member) {
           return member.parent == 0 && member.origin != Call::CommGrow &&
                  member.size > snapshot.launcher_size;
         });
}

}  // namespace

const Job::Member* Job::Communicator::at(int32_t place) const {
  // Where every member is heard, a place is an index.
  const auto index = static_cast<size_t>(place);
  if (index < members.size() && members[index].place == place &&
      (index == 0 || members[index - 1].place < place))
    return &members[index];
  const auto found = std::ranges::lower_bound(members, place, {}, &Member::place);
  return found != members.end() && found->place == place ? &*found : nullptr;
}

Job::Job(std::span<const Snapshot* const> snapshots, uint32_t round) {
  size_t memberships = 0;
  size_t channels = 0;
  for (const Snapshot* snapshot : snapshots) {
    memberships += snapshot->memberships.size();
    channels += snapshot->channels.size();
  }
  by_membership_.resize(2 * memberships);
  channel_entries_.resize(channels);
  std::span<uint32_t> free_numbers = by_membership_;
  std::span<ChannelEntry> free_entries = channel_entries_;
  processes.reserve(snapshots.size());
  ranks.reserve(snapshots.size());
  for (const Snapshot* snapshot : snapshots) {
    Process& process = processes.emplace_back(Process{snapshot});
    process.rank_of = cut_off(free_numbers, snapshot->memberships.size());
    process.communicator_of = cut_off(free_numbers, snapshot->memberships.size());
    process.channels = cut_off(free_entries, snapshot->channels.size());
    for (uint32_t i = 0; i < snapshot->channels.size(); ++i) {
      const Channel& channel = snapshot->channels[i];
      process.channels[i] = {channel_key(channel.membership, channel.flow, channel.peer), i};
    }
    std::ranges::sort(process.channels, {}, &ChannelEntry::key);
    find_ranks(static_cast<uint32_t>(processes.size() - 1));
  }
  link_communicators(snapshots);
  judge_presence(snapshots, round);
  label_ranks();
  find_mixing();
}

// A membership joins the first rank on its GPU that is not in that communicator already.
void Job::find_ranks(uint32_t index) {
  Process& process = processes[index];
  const std::vector<Membership>& members = process.snapshot->memberships;
  process.first_rank = static_cast<uint32_t>(ranks.size());
  for (size_t i = 0; i < members.size(); ++i) {
    const Membership& member = members[i];
    const auto fits = [&](uint32_t rank) {
      if (member.device >= 0 && ranks[rank].device >= 0 && member.device != ranks[rank].device) return false;
      for (size_t earlier = 0; earlier < i; ++earlier) {
        if (process.rank_of[earlier] == rank && members[earlier].id == member.id) return false;
      }
      return true;
    };
    uint32_t rank = process.first_rank;
    while (rank < ranks.size() && !fits(rank)) ++rank;
    if (rank == ranks.size()) ranks.push_back({index});
    ranks[rank].device = std::max(ranks[rank].device, member.device);
    process.rank_of[i] = rank;
  }
  process.rank_count = static_cast<uint32_t>(ranks.size()) - process.first_rank;
  for (const Device& device : process.snapshot->devices) {
    if (device.fault.empty()) continue;
    for (Rank& rank : std::span(ranks).last(process.rank_count))
      rank.faulted = rank.faulted || rank.device == device.ordinal;
  }
}

void Job::link_communicators(std::span<const Snapshot* const> snapshots) {
  const Identities identities(snapshots);
  std::unordered_map<uint64_t, uint32_t> index;
  for (Process& process : processes) {
    for (uint32_t i = 0; i < process.snapshot->memberships.size(); ++i) {
      const Membership& member = process.snapshot->memberships[i];
      const uint64_t id = identities.canonical(member.id);
      const auto [entry, added] = index.try_emplace(id, communicators.size());
      if (added) communicators.push_back({id});
      Communicator& communicator = communicators[entry->second];
      communicator.size = std::max(communicator.size, member.size);
      communicator.members.push_back({member.rank, process.rank_of[i], i});
      process.communicator_of[i] = entry->second;
    }
  }
  for (Communicator& communicator : communicators) {
    if (!std::ranges::is_sorted(communicator.members, {}, &Member::place))
      std::ranges::stable_sort(communicator.members, {}, &Member::place);
  }
}

// Nothing here reads a clock. A process has fallen behind if its last pulse is older than a neighbour's on
// the same clock, or if a peer says so or has waited for it since. In a job that was killed whole nobody has,
// so it is judged as it stood.
void Job::judge_presence(std::span<const Snapshot* const> snapshots, uint32_t round) {
  std::unordered_map<uint64_t, Duration> newest;
  std::set<std::pair<uint64_t, uint64_t>> vanished;  // clocks and instances
  for (const Process& process : processes) {
    const Snapshot& snapshot = *process.snapshot;
    if (snapshot.gone) vanished.emplace(snapshot.clock, snapshot.instance);
    if ((round == 0 || snapshot.round == round) && snapshot.knows().liveness)
      newest[snapshot.clock] = std::max(newest[snapshot.clock], snapshot.pulse);
  }
  const auto lag = [&](const Snapshot& snapshot) {
    // A line is printed once and stands, so its age says nothing.
    return !snapshot.knows().liveness ? Duration{}
                                      : std::max(newest[snapshot.clock] - snapshot.pulse, Duration{});
  };
  std::unordered_map<uint64_t, Sighting> sightings;
  for (const Process& process : processes) {
    const Snapshot& witness = *process.snapshot;
    if (round != 0 && witness.round != round) continue;
    for (Sighting sighting : witness.sightings) {
      if (sighting.outdated) continue;
      // A silence may have ended since the witness itself stopped looking.
      if (!sighting.gone && round == 0 && lag(witness) > stale_after(witness.timeout)) continue;
      sighting.since += lag(witness);
      // In a job that is killed whole, ranks see their neighbours go a moment before them.
      if (sighting.gone && sighting.since <= kTogether && !witness.exited &&
          std::ranges::none_of(witness.memberships, &Membership::error) &&
          vanished.contains({witness.clock, sighting.instance}))
        continue;
      Sighting& kept = sightings.try_emplace(sighting.instance, sighting).first->second;
      if (std::pair(sighting.gone, sighting.since) > std::pair(kept.gone, kept.since)) kept = sighting;
    }
  }
  const std::unordered_map<uint64_t, Duration> waits = waits_for_the_vanished(snapshots);
  const std::unordered_set<uint64_t> first = gone_before_their_nodes(snapshots);
  const bool one_kill = std::ranges::count(snapshots, uint32_t{SIGKILL}, &Snapshot::signal) == 1;
  for (Process& process : processes) {
    const Snapshot& snapshot = *process.snapshot;
    const auto sighting = sightings.find(snapshot.instance);
    process.since = lag(snapshot);
    if (const auto waited = waits.find(snapshot.instance); waited != waits.end())
      process.since = std::max(process.since, waited->second);
    if (snapshot.exited) {
      process.presence = Presence::Exited;
    } else if (sighting != sightings.end() && !refutes(snapshot, sighting->second, round)) {
      process.presence = sighting->second.gone ? Presence::Gone : Presence::Silent;
      if (process.since <= kTogether) process.since = sighting->second.since;
      // The lag stops growing once its neighbours have exited, and the silence does not.
      if (!sighting->second.gone) process.since = std::max(process.since, sighting->second.since);
    } else if (snapshot.gone && (process.since > kTogether || died_of_a_fault(snapshot) ||
                                 first.contains(snapshot.instance))) {
      process.presence = Presence::Gone;
    } else if (process.since > stale_after(snapshot.timeout) && (round == 0 || snapshot.round != round)) {
      process.presence = Presence::Silent;
    } else {
      process.since = {};
    }
    // Python's multiprocessing ends its children with _exit, which runs no handler.
    if (process.presence == Presence::Gone && closed_everything(snapshot))
      process.presence = Presence::Exited;
    process.died_by_itself =
        process.presence == Presence::Gone &&
        (is_memory_fault(snapshot.signal) || snapshot.out_of_memory == OutOfMemory::Yes ||
         (snapshot.signal == SIGKILL && one_kill));
    ended = ended && (snapshot.exited || snapshot.gone || process.presence == Presence::Gone);
  }
}

void Job::label_ranks() {
  std::unordered_set<int32_t> claimed(processes.size());
  const bool launcher_knows = std::ranges::all_of(processes, [&](const Process& process) {
    const Snapshot& snapshot = *process.snapshot;
    // A replacement may take over the number of a rank that it did not start with.
    const bool unique =
        claimed.insert(snapshot.launcher_rank).second ||
        std::ranges::none_of(process.communicator_of, [&](uint32_t communicator) {
          return std::ranges::any_of(communicators[communicator].members, [&](const Member& other) {
            const Snapshot& theirs = snapshot_of(other.rank);
            return &theirs != &snapshot && theirs.launcher_rank == snapshot.launcher_rank;
          });
        });
    return process.rank_count == 1 && snapshot.launcher_rank >= 0 && unique && !outnumbers_launcher(snapshot);
  });
  const auto largest = std::ranges::max_element(communicators, {}, [](const Communicator& communicator) {
    return std::tuple(communicator.size, -int64_t{communicator.members.front().membership}, communicator.id);
  });
  if (largest == communicators.end()) return;
  ranks_expected = std::max(ranks.size(), static_cast<size_t>(largest->size));
  if (launcher_knows) {
    for (Rank& rank : ranks) rank.label = GlobalRank{processes[rank.process].snapshot->launcher_rank};
  } else {
    for (const Member& member : largest->members) ranks[member.rank].label = GlobalRank{member.place};
    int32_t next = largest->size;
    for (Rank& rank : ranks) {
      if (rank.label == GlobalRank::Unnamed) rank.label = GlobalRank{next++};
    }
  }
  by_label.resize(ranks.size());
  std::iota(by_label.begin(), by_label.end(), 0);
  std::ranges::stable_sort(by_label, {}, [&](uint32_t rank) { return ranks[rank].label; });
}

RankInfo Job::info(uint32_t rank) const {
  const Process& process = process_of(rank);
  return {ranks[rank].label, process.snapshot, ranks[rank].device, process.presence, process.since};
}

std::optional<uint32_t> Job::channel(const Member& member, Flow flow, int32_t peer) const {
  const std::span<const ChannelEntry> channels = process_of(member.rank).channels;
  const uint64_t wanted = channel_key(member.membership, flow, peer);
  const auto found = std::ranges::lower_bound(channels, wanted, {}, &ChannelEntry::key);
  if (found == channels.end() || found->key != wanted) return std::nullopt;
  return found->index;
}

std::optional<uint32_t> Job::rank_labelled(GlobalRank label) const {
  const auto after =
      std::ranges::upper_bound(by_label, label, {}, [&](uint32_t rank) { return ranks[rank].label; });
  if (after == by_label.begin() || ranks[*(after - 1)].label != label) return std::nullopt;
  return *(after - 1);
}

// The communicator that it descends from and one member's record of the descent, or nulls.
std::pair<const Job::Communicator*, const Membership*> Job::parent_of(
    const Communicator& communicator) const {
  for (const Member& member : communicator.members) {
    const Membership& child = membership(member);
    const Process& process = process_of(member.rank);
    const auto parent = std::ranges::find(process.snapshot->memberships, child.parent, &Membership::id);
    if (parent == process.snapshot->memberships.end()) continue;
    if (child.origin == Call::CommShrink && child.excluded.empty()) break;
    const auto index = static_cast<size_t>(parent - process.snapshot->memberships.begin());
    return {&communicators[process.communicator_of[index]], &child};
  }
  return {};
}

std::vector<GlobalRank> Job::expected_at(const Communicator& communicator,
                                         std::span<const int32_t> places) const {
  const auto descent = parent_of(communicator);
  const auto in_parent = [&](int32_t place) -> const Member* {
    if (descent.first == nullptr) return nullptr;
    for (const int32_t excluded : descent.second->excluded) place += excluded <= place ? 1 : 0;
    return descent.first->at(place);
  };
  // Equal labels are not enough: in a group of ranks 0 and 2, rank 0 has place 0 but place 1 is not rank 1's.
  // They are if the communicator spans the job, or if a higher place is taken by the rank of that number.
  const auto in_place = [&](const Member& member) {
    return ranks[member.rank].label == GlobalRank{member.place};
  };
  const Member& last = communicator.members.back();
  const auto job_size =
      std::max(ranks_expected, static_cast<size_t>(std::max(snapshot_of(last.rank).launcher_size, 0)));
  const bool all_in_place = std::ranges::all_of(communicator.members, in_place);
  std::vector<GlobalRank> labels;
  labels.reserve(places.size());
  for (const int32_t place : places) {
    const Member* old = in_parent(place);
    const bool certain = place < last.place || static_cast<size_t>(communicator.size) >= job_size;
    labels.push_back(old != nullptr            ? ranks[old->rank].label
                     : certain && all_in_place ? GlobalRank{place}
                                               : GlobalRank::Unnamed);
  }
  return labels;
}

}  // namespace hangtrace
