// The wait graph's meeting nodes: whom a meeting lacks, and what holds one up that lacks nobody.
#include <algorithm>
#include <unordered_set>

#include "dump/analysis/wait_graph.h"
#include "dump/format/periods.h"

namespace hangtrace {

uint32_t WaitGraph::absent_from_creation(GlobalRank label) {
  if (const auto rank = job_.rank_labelled(label)) return host_node(*rank);
  return intern(uint64_t{1} << 48 | static_cast<uint32_t>(label),
                {.cause = Cause::NeverJoined, .label = label});
}

void WaitGraph::expand_absence(Node& node) {
  const Meeting& meeting = *node.meeting;
  // Once one member has finished creating it, all have called, and an absent one is merely not heard.
  const bool creating =
      meeting.flow == Flow::Creation && std::ranges::none_of(meeting.attendees, [](const Attendee& attendee) {
        return attendee.arrival == Arrival::Finished;
      });
  std::vector<int32_t> vacant;
  std::unordered_set<std::string_view> hosts_waiting;
  for (const Attendee& attendee : meeting.attendees) {
    if (creating && attendee.member == nullptr) vacant.push_back(attendee.place);
    if (meeting.flow == Flow::Teardown && attendee.launch)
      hosts_waiting.insert(job_.snapshot_of(attendee.member->rank).host);
  }
  const std::vector<GlobalRank> expected =
      creating ? job_.expected_at(job_.communicators[meeting.communicator], vacant)
               : std::vector<GlobalRank>();
  auto next_expected = expected.begin();
  for (const Attendee& attendee : meeting.attendees) {
    if (attendee.member == nullptr) {
      node.edges.push_back(creating ? absent_from_creation(*next_expected++) : end_node(Cause::Unheard, {}));
      continue;
    }
    const uint32_t rank = attendee.member->rank;
    const auto cause = casualty(*attendee.member);
    if (meeting.flow == Flow::Outside) {
      // One that waits at the same lines may do so in another group, or for another message.
      if (meeting.guessed || !attendee.launch) node.edges.push_back(host_node(*attendee.member));
    } else if (meeting.flow == Flow::Teardown) {
      if (attendee.arrival == Arrival::NotCalled && hosts_waiting.contains(job_.snapshot_of(rank).host))
        node.edges.push_back(host_node(rank));
    } else if (attendee.arrival == Arrival::NotCalled) {
      const bool left_idle = cause == Cause::Left && launches_.of_rank(rank).empty();
      node.edges.push_back(left_idle ? end_node(Cause::Left, rank) : host_node(*attendee.member));
    } else if (attendee.arrival == Arrival::Uncounted) {
      node.edges.push_back(end_node(cause.value_or(Cause::Uncounted), rank));
    } else if (attendee.launch) {
      const Launch& launch = launches_[*attendee.launch];
      const bool lost = cause == Cause::GpuFault || ((cause == Cause::Gone || cause == Cause::Silent) &&
                                                     !launch.settled && !launch.failed);
      if (attendee.arrival < Arrival::Present || lost) node.edges.push_back(launch_node(*attendee.launch));
    }
  }
  if (node.edges.empty()) node.edges = {end_node(Cause::InsideNccl, {})};
}

void WaitGraph::expand_together(Node& node) {
  const Meeting& meeting = *node.meeting;
  const auto timeout = [&](const Attendee& attendee) { return launches_.patience(attendee.member->rank); };
  Duration all_present = Duration::max();  // for how long, by the ranks that are still there
  Duration longest{};
  for (const Attendee& attendee : meeting.attendees) {
    if (attendee.member == nullptr || !attendee.launch || casualty(*attendee.member)) continue;
    all_present = std::min(all_present, launches_[*attendee.launch].waited);
    longest = std::max(longest, launches_[*attendee.launch].waited);
  }
  // One that has finished may have come last, as a root does.
  for (const Attendee& attendee : meeting.attendees) {
    if (all_present != Duration::max() && attendee.arrival == Arrival::Finished &&
        attendee.channel != nullptr && !casualty(*attendee.member))
      all_present = std::min(all_present, attendee.channel->quiet);
  }
  node.cause = meeting.flow == Flow::OneSided ? Cause::Uncounted : Cause::NoProgress;
  Edges ends;
  Duration gave_up{};  // how long ago a member stopped waiting for the others
  for (const Attendee& attendee : meeting.attendees) {
    if (attendee.member == nullptr || attendee.arrival < Arrival::Present) {
      node.cause = std::max(node.cause, Cause::Unheard);
      continue;
    }
    const uint32_t rank = attendee.member->rank;
    const auto cause = casualty(*attendee.member);
    const Launch* launch = attendee.launch ? &launches_[*attendee.launch] : nullptr;
    Duration since = job_.process_of(rank).since;
    if (launch != nullptr && launch->stopped) since += launch->operations.front()->age - launch->waited;
    const bool orderly = cause == Cause::Exited || cause == Cause::Left;
    if (cause && launch != nullptr && cause != Cause::GpuFault && cause != Cause::Silent &&
        (orderly ? launch->settled || launch->failed : launch->overdue)) {
      gave_up = std::max(gave_up, since);
    } else if (cause && (launch != nullptr || !orderly)) {
      // One that went long after the operation had stuck did not cause that.
      // An observer that began to look late takes a silence for shorter than it is, so the rank must also
      // have been there for as long as the others took to come.
      const Duration whole = job_.snapshot_of(rank).timeout;
      const Duration there_for = launch != nullptr             ? launch->waited
                                 : attendee.channel != nullptr ? attendee.channel->quiet
                                                               : Duration::max();
      const bool afterwards = all_present != Duration::max() && all_present - since >= whole &&
                              there_for >= std::max(whole / 2, longest - all_present);
      if (!afterwards || cause == Cause::GpuFault) ends.push_back(end_node(*cause, rank));
    } else if (launch != nullptr) {
      node.edges.push_back(launch_node(*attendee.launch));
      if (!launch->overdue && !launch->failed) node.cause = Cause::StillMoving;
    } else if (attendee.channel != nullptr && attendee.channel->quiet + since < timeout(attendee) / 2) {
      // An exited rank's last snapshot looks fresh for ever, so it cannot show that the job still moves.
      if (cause != Cause::Exited) node.cause = Cause::StillMoving;
      node.provisional = true;
    }
    // What a heartbeat left out of a group may be what the group waits for.
    if (launch != nullptr && job_.snapshot_of(rank).partial)
      node.cause = std::max(node.cause, Cause::Uncounted);
    const bool untimed = launch != nullptr && !job_.snapshot_of(rank).knows().gpu_progress &&
                         std::ranges::count(launch->operations, GpuState::Unknown, &Operation::gpu) != 0;
    if (attendee.arrival == Arrival::Unverified || untimed)
      node.cause = std::max(node.cause, Cause::Unmarked);
    if (launch != nullptr && launch->in_stretch) node.cause = std::max(node.cause, Cause::Stretch);
    if (launch != nullptr && (launch->in_call || launch->on_host))
      node.cause = std::max(node.cause, Cause::InsideNccl);
  }
  for (const Attendee& attendee : meeting.attendees) {
    if (attendee.member == nullptr || !attendee.launch || casualty(*attendee.member)) continue;
    const Launch& launch = launches_[*attendee.launch];
    if (launch.operations.front()->age + stale_after(timeout(attendee)) / 2 < gave_up) {
      ends.push_back(end_node(Cause::Late, launch.rank));
    }
  }
  if (!ends.empty()) node.edges = std::move(ends);
}

}  // namespace hangtrace
