#include "dump/analysis/launches.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "dump/analysis/deaths.h"
#include "dump/format/periods.h"

namespace hangtrace {

Launches::Launches(const Job& job, Duration patience) : job_(job), patience_(patience) {
  uint32_t pending = 0;
  for (const Job::Process& process : job.processes) {
    first_pending_.push_back(pending);
    pending += static_cast<uint32_t>(process.snapshot->pending.size());
  }
  meeting_of_.resize(pending);
  launches_.reserve(pending);
  slots_.reserve(pending);
  first_.push_back(0);
  first_slot_.push_back(0);
  for (uint32_t rank = 0; rank < job.ranks.size(); ++rank) {
    add_rank(rank);
    first_.push_back(size());
    first_slot_.push_back(static_cast<uint32_t>(slots_.size()));
  }
  narrow_stretches();
  hold_back_connecting();
}

// The operations of a stretch run in turn, and none finishes without its peers. So on each channel a GPU is
// no further than the peer that is furthest behind, and it is taken to be there.
void Launches::narrow_stretches() {
  std::unordered_map<const Meeting*, bool> passed;  // by all that are not in a stretch themselves
  const auto is_passed = [&](const Meeting& met) {
    const auto [known, added] = passed.try_emplace(&met);
    if (added) {
      known->second = std::ranges::all_of(met.attendees, [&](const Attendee& attendee) {
        return attendee.arrival == Arrival::Finished ||
               (attendee.arrival == Arrival::Present && launches_[*attendee.launch].in_stretch &&
                launches_[*attendee.launch].order == 0 && attendee.channel->issued > met.position);
      });
    }
    return known->second;
  };
  for (Launch& launch : launches_) {
    if (!launch.in_stretch || launch.order != 0) continue;
    std::set<uint32_t> placed;  // channels
    std::vector<const Operation*> kept;
    for (const Operation* operation : launch.operations) {
      if (placed.contains(operation->channel)) continue;
      // A snapshot that was cut short may lack the later ones.
      if (operation != launch.operations.back() && is_passed(meeting(launch, *operation))) continue;
      placed.insert(operation->channel);
      kept.push_back(operation);
    }
    launch.operations = std::move(kept);
  }
}

// A call that stays inside NCCL for want of a peer has launched none of its group, so the peers that have
// come wait for it in turn. A meeting is held by the launches that are nearest to the cause, which keeps
// those that only wait out of a cycle.
void Launches::hold_back_connecting() {
  const auto is_inside = [&](uint32_t index) {
    const Launch& launch = launches_[index];
    return launch.in_call && !launch.on_host && !launch.queued && launch.operations.size() > 1;
  };
  std::vector<uint32_t> held;
  std::vector<uint32_t> steps(size());  // from the cause, counting from 1
  for (uint32_t index = 0; index < size(); ++index) {
    const auto lacks_a_new_peer = [&](const Operation* operation) {
      return operation->position == 1 && meeting(launches_[index], *operation).lacks_call;
    };
    if (!is_inside(index) || std::ranges::none_of(launches_[index].operations, lacks_a_new_peer)) continue;
    held.push_back(index);
    steps[index] = 1;
  }
  for (size_t next = 0; next < held.size(); ++next) {
    const uint32_t index = held[next];
    for (const Operation* operation : launches_[index].operations) {
      Meeting& met = meetings_[meeting(launches_[index], *operation).number];
      if (!std::exchange(met.complete, false)) continue;
      for (Attendee& attendee : met.attendees) {
        if (!attendee.launch || !is_inside(*attendee.launch)) continue;
        if (steps[*attendee.launch] == steps[index]) {
          attendee.arrival = Arrival::Connecting;
          met.held_by.insert(*attendee.launch);
        } else if (steps[*attendee.launch] == 0) {
          steps[*attendee.launch] = steps[index] + 1;
          held.push_back(*attendee.launch);
        }
      }
    }
  }
}

void Launches::add_rank(uint32_t rank) {
  const Job::Process& process = job_.process_of(rank);
  const Snapshot& snapshot = *process.snapshot;
  for (const Operation& operation : snapshot.pending) {
    const Channel& channel = snapshot.channels[operation.channel];
    if (process.rank_of[channel.membership] != rank || is_cancelled_receive(snapshot, operation)) continue;
    uint32_t index = first_[rank];
    const auto belongs = [&](const Launch& launch) {
      const Channel& other = snapshot.channels[launch.operations.front()->channel];
      return launch.order == operation.launch && on_host(other.flow) == on_host(channel.flow) &&
             (launch.order != 0 || other.membership == channel.membership);
    };
    while (index < size() && !belongs(launches_[index])) ++index;
    if (index == size()) launches_.push_back({rank, operation.launch});
    Launch& launch = launches_[index];
    launch.operations.push_back(&operation);
    launch.waited = std::max(launch.waited, operation.waited);
    launch.queued = launch.queued || operation.gpu == GpuState::Queued;
    launch.in_call = launch.in_call || operation.host == HostState::Entered;
    launch.on_host = on_host(channel.flow);
    launch.teardown = launch.teardown || channel.flow == Flow::Teardown;
    launch.outside = channel.flow == Flow::Outside;
    launch.blind = launch.blind ||
                   (launch.on_host ? operation.host == HostState::Detached
                                   : operation.gpu == GpuState::Unknown && snapshot.knows().gpu_progress);
    launch.in_stretch = launch.in_stretch || operation.in_stretch;
    launch.stopped = launch.stopped || operation.stopped();
    launch.failed = launch.failed || operation.host == HostState::Failed ||
                    (snapshot.memberships[channel.membership].error != 0 && channel.flow < Flow::Teardown);
    // A rank that died by itself before the timeout is to blame, whatever it was waiting for.
    launch.overdue = launch.waited >= (process.died_by_itself ? snapshot.timeout : patience(rank));
    // A wait outside NCCL is seen only once it has lasted. Nothing shows that its peers have come, so a rank
    // that was lost in one may be all that they lack.
    const bool has_lasted = launch.outside ? process.presence == Presence::Running || snapshot.terminated
                                           : launch.waited >= settled_after(patience(rank));
    launch.settled = launch.overdue || (!process.died_by_itself && has_lasted);
    slots_.push_back({operation.channel, index, operation.position});
  }
  std::ranges::sort(std::span(slots_).subspan(first_slot_[rank]), {},
                    [](const Slot& slot) { return std::tuple(slot.channel, slot.position, slot.launch); });
}

// The last, if several have that position.
std::optional<uint32_t> Launches::launch_at(uint32_t rank, uint32_t channel, uint64_t position) const {
  const std::span own(slots_.data() + first_slot_[rank], slots_.data() + first_slot_[rank + 1]);
  const auto place = [](const Slot& slot) { return std::pair(slot.channel, slot.position); };
  const auto after = std::ranges::upper_bound(own, std::pair(channel, position), {}, place);
  if (after == own.begin() || place(after[-1]) != std::pair(channel, position)) return std::nullopt;
  return after[-1].launch;
}

Launches::Need Launches::need_of(const Launch& launch, const Operation& operation) const {
  const Job::Process& process = job_.process_of(launch.rank);
  const Channel& channel = process.snapshot->channels[operation.channel];
  // Finalize, Destroy and Abort stand in for each other.
  Need need{channel.flow == Flow::Teardown ? 1 : operation.position};
  if (on_host(channel.flow)) return need;
  if (job_.communicators[process.communicator_of[channel.membership]].mixed) {
    const bool is_plain =
        channel.flow == Flow::Collective && !traits(operation.arguments.call).expands && !channel.replayed;
    need.plain = is_plain ? need.position - std::min(need.position, channel.expanded) : 0;
  } else if (need.position == 0 && launch.blind && launch.in_call && channel.captures != 0) {
    need.capture = channel.captures;
    need.issued = channel.issued;
  }
  return need;
}

Attendee Launches::attend(const Job::Member& member, Flow flow, int32_t peer, const Need& need) const {
  const uint64_t position = need.position;
  const Snapshot& snapshot = job_.snapshot_of(member.rank);
  Attendee attendee{member.place, &member, Arrival::Uncounted};
  if (job_.membership(member).uncounted && !on_host(flow)) return attendee;
  const auto index = job_.channel(member, flow, peer);
  if (need.plain) {
    const Channel none;
    const Channel& own = index ? snapshot.channels[*index] : none;
    if (own.issued < *need.plain + own.expanded && *need.plain != 0) attendee.arrival = Arrival::NotCalled;
    return attendee;
  }
  if (!index) {
    // A communicator that came from a split is made by that call and has no creation of its own.
    if (flow == Flow::Creation) {
      attendee.arrival = Arrival::Finished;
    } else if (!snapshot.partial || !has_peer(flow)) {
      attendee.arrival = Arrival::NotCalled;
    }
    return attendee;
  }
  const Channel& channel = *(attendee.channel = &snapshot.channels[*index]);
  // A member that runs eagerly what others capture has come once it is a position further.
  const bool lacks_capture =
      channel.captures < need.capture && channel.issued <= need.issued && !launch_at(member.rank, *index, 0);
  if (position > channel.issued || lacks_capture) {
    attendee.arrival = Arrival::NotCalled;
  } else if ((attendee.launch = launch_at(member.rank, *index, position))) {
    const Launch& launch = launches_[*attendee.launch];
    attendee.arrival = launch.queued                     ? Arrival::Queued
                       : launch.blind && !launch.in_call ? Arrival::Unverified
                                                         : Arrival::Present;
  } else if (channel.blind || position == 0 || snapshot.lost) {
    attendee.arrival = Arrival::Unverified;
  } else if (position <= channel.finished) {
    attendee.arrival = Arrival::Finished;
  } else {
    for (const uint32_t earlier : of_rank(member.rank)) {
      const bool same_communicator =
          std::ranges::any_of(launches_[earlier].operations, [&](const Operation* operation) {
            return snapshot.channels[operation->channel].membership == member.membership;
          });
      if (same_communicator && !launches_[earlier].on_host) {
        // A heartbeat that was cut short may have left the operation out of this very launch.
        if (snapshot.partial && !launches_[earlier].queued) break;
        attendee.arrival = Arrival::Queued;
        attendee.launch = earlier;
        break;
      }
    }
  }
  return attendee;
}

const Meeting& Launches::meeting(const Launch& launch, const Operation& operation) {
  const auto own = static_cast<size_t>(&operation - job_.snapshot_of(launch.rank).pending.data());
  const Meeting*& known = meeting_of_[first_pending_[job_.ranks[launch.rank].process] + own];
  if (known == nullptr)
    known = launch.outside ? &outside_meeting(launch, operation) : &make_meeting(launch, operation);
  return *known;
}

const Meeting& Launches::make_meeting(const Launch& launch, const Operation& operation) {
  const Job::Process& process = job_.process_of(launch.rank);
  const Channel& channel = process.snapshot->channels[operation.channel];
  const int32_t place = process.snapshot->memberships[channel.membership].rank;
  const uint32_t index = process.communicator_of[channel.membership];
  const Flow flow = channel.flow == Flow::Recv ? Flow::Send : channel.flow;
  const auto [from, to] = channel.flow == Flow::Send   ? std::pair(place, channel.peer)
                          : channel.flow == Flow::Recv ? std::pair(channel.peer, place)
                          : flow == Flow::OneSided     ? std::pair(place, place)
                                                       : std::pair(0, 0);
  const Need need = need_of(launch, operation);
  const uint64_t position = need.position;
  const uint64_t key = combine(combine(scramble(uint64_t{index} << 8 | static_cast<uint8_t>(flow)),
                                       combine(position, need.plain.value_or(need.capture))),
                               uint64_t{static_cast<uint32_t>(from)} << 32 | static_cast<uint32_t>(to));
  const Meeting*& known = meeting_by_key_[key];
  if (known != nullptr) return *known;
  Meeting& meeting = meetings_.emplace_back(Meeting{index, flow, position});
  meeting.number = static_cast<uint32_t>(meetings_.size() - 1);
  known = &meeting;

  const Job::Communicator& communicator = job_.communicators[index];
  size_t unheard = 0;
  const auto add_member = [&](int32_t wanted, Flow its_flow, int32_t peer) {
    const Job::Member* member = communicator.at(wanted);
    if (member == nullptr && ++unheard > kMaxUnheard) return;
    meeting.attendees.push_back(member != nullptr ? attend(*member, its_flow, peer, need) : Attendee{wanted});
    const Arrival arrival = meeting.attendees.back().arrival;
    meeting.complete = meeting.complete && arrival >= Arrival::Present;
    meeting.lacks_call = meeting.lacks_call || arrival == Arrival::NotCalled ||
                         (arrival == Arrival::Unheard && flow == Flow::Creation);
  };
  if (flow == Flow::Send) {
    meeting.attendees.reserve(2);
    add_member(from, Flow::Send, to);
    add_member(to, Flow::Recv, from);
  } else if (flow == Flow::OneSided) {
    add_member(place, flow, 0);
  } else {
    meeting.attendees.reserve(communicator.members.size());
    for (int32_t wanted = 0; wanted < communicator.size; ++wanted) add_member(wanted, flow, 0);
  }
  return meeting;
}

bool Launches::may_hold_part_of(const Launch& earlier, const Launch& group) const {
  if (earlier.order >= group.order || earlier.on_host || group.on_host || earlier.blind || earlier.stopped)
    return false;
  const Snapshot& snapshot = job_.snapshot_of(group.rank);
  if (snapshot.partial) return false;
  for (uint32_t index = 0; index < snapshot.channels.size(); ++index) {
    const Channel& channel = snapshot.channels[index];
    const bool unlisted = channel.issued > channel.finished && !launch_at(group.rank, index, channel.issued);
    if (!unlisted || channel.quiet > group.operations.front()->age + kTogether) continue;
    if (std::ranges::any_of(earlier.operations, [&](const Operation* operation) {
          return snapshot.channels[operation->channel].membership == channel.membership;
        }))
      return true;
  }
  return false;
}

bool Launches::lacks_peer(const Launch& launch) {
  return std::ranges::any_of(launch.operations, [&](const Operation* operation) {
    const Meeting& met = meeting(launch, *operation);
    return launch.blind ? met.lacks_call : !met.complete;
  });
}

}  // namespace hangtrace
