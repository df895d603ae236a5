#include "dump/analysis/wait_graph.h"

#include <algorithm>

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

auto ranks_of(const Job::Process& process) {
  return std::views::iota(process.first_rank, process.first_rank + process.rank_count);
}

bool share_a_stream(const Launch& one, const Launch& other) {
  return one.order != 0 && std::ranges::any_of(other.operations, [&](const Operation* operation) {
           return operation->gpu == GpuState::Queued && operation->stream == one.operations.front()->stream;
         });
}

bool share_a_thread(const Job::Process& process, uint32_t rank, uint32_t sibling) {
  const std::vector<Membership>& members = process.snapshot->memberships;
  for (size_t i = 0; i < members.size(); ++i) {
    for (size_t j = 0; process.rank_of[i] == rank && j < members.size(); ++j) {
      if (process.rank_of[j] == sibling && members[i].thread == members[j].thread) return true;
    }
  }
  return false;
}

// Whether `thread` is stuck for reasons of its own while another of the process waits in the launch. That is
// so for a receive in the background, and for a wait outside NCCL during which the process went on calling.
bool is_beside(const Launch& launch, uint32_t thread, const Snapshot& snapshot) {
  const auto is_free = [&](uint32_t id) {
    return std::ranges::count(snapshot.free_threads, static_cast<int32_t>(id)) != 0;
  };
  const Operation& first = *launch.operations.front();
  if (first.thread == thread || !is_free(thread)) return false;
  if (launch.outside && first.age > first.waited + kTogether) return !launch.stopped;
  const auto listens = [](const Operation* one) {
    return one->arguments.call == Call::Recv || one->is_outside();
  };
  return first.thread != snapshot.pid && is_free(snapshot.pid) &&
         std::ranges::all_of(launch.operations, listens);
}

}  // namespace

WaitGraph::WaitGraph(const Job& job, Launches& launches, std::span<const uint32_t> roots)
    : job_(job), launches_(launches) {
  nodes.reserve(launches.size() + job.ranks.size());
  for (const uint32_t root : roots) launch_node(root);
  // NOLINTNEXTLINE(modernize-loop-convert): expanding a node appends others.
  for (size_t next = 0; next < nodes.size(); ++next) {
    Node node = nodes[next];
    if (node.kind == Kind::Launch) expand_launch(node);
    if (node.kind == Kind::Host) expand_host(node);
    if (node.kind == Kind::Absence) expand_absence(node);
    if (node.kind == Kind::Together) expand_together(node);
    nodes[next] = std::move(node);
  }
}

uint32_t WaitGraph::intern(uint64_t key, const Node& node) {
  const auto [entry, added] = end_nodes_.try_emplace(key, nodes.size());
  if (added) nodes.push_back(node);
  return entry->second;
}

uint32_t WaitGraph::intern(std::vector<uint32_t>& table, uint32_t index, const Node& node) {
  if (index >= table.size()) table.resize(index + 1);
  if (table[index] == 0) {
    nodes.push_back(node);
    table[index] = static_cast<uint32_t>(nodes.size());
  }
  return table[index] - 1;
}

uint32_t WaitGraph::launch_node(uint32_t launch) {
  return intern(launch_nodes_, launch, {Kind::Launch, launches_[launch].rank, launch});
}

uint32_t WaitGraph::host_node(uint32_t rank) { return intern(host_nodes_, rank, {Kind::Host, rank}); }

// The thread that last used a communicator is taken to make its next call.
uint32_t WaitGraph::host_node(const Job::Member& member) {
  const uint32_t thread = job_.membership(member).thread;
  const bool has_others = std::ranges::any_of(launches_.of_rank(member.rank), [&](uint32_t index) {
    return is_beside(launches_[index], thread, job_.snapshot_of(member.rank));
  });
  if (!has_others) return host_node(member.rank);
  return intern(combine(member.rank, thread), {.kind = Kind::Host, .rank = member.rank, .thread = thread});
}

uint32_t WaitGraph::meeting_node(Kind kind, const Meeting& meeting) {
  return intern(kind == Kind::Absence ? absence_nodes_ : together_nodes_, meeting.number,
                {.kind = kind, .meeting = &meeting});
}

uint32_t WaitGraph::end_node(Cause cause, std::optional<uint32_t> rank, bool provisional) {
  return intern(uint64_t{rank.value_or(~0U)} << 8 | static_cast<uint8_t>(cause),
                {.rank = rank, .cause = cause, .provisional = provisional});
}

// A fault comes first: it is why the process then exits or is killed.
std::optional<Cause> WaitGraph::casualty(uint32_t rank) const {
  if (job_.faulted(rank)) return Cause::GpuFault;
  switch (job_.process_of(rank).presence) {
    case Presence::Gone:
      return Cause::Gone;
    case Presence::Silent:
      return Cause::Silent;
    case Presence::Exited:
      // One that hangtrace ended is judged as it stood.
      return job_.snapshot_of(rank).terminated ? std::nullopt : std::optional(Cause::Exited);
    default:
      return std::nullopt;
  }
}

std::optional<Cause> WaitGraph::casualty(const Job::Member& member) const {
  const MemberState state = job_.membership(member).state;
  const auto cause = casualty(member.rank);
  if (state == MemberState::Destroyed && (cause == Cause::Gone || cause == Cause::Silent)) return Cause::Left;
  return cause || state < MemberState::Failed ? cause : Cause::Left;
}

// A young wait may be an artefact of snapshots taken at different moments, unless the rank that it waits
// for has done nothing for longer than they can be apart.
bool WaitGraph::waits_for_a_quiet_rank(const Launch& launch) {
  const auto is_quiet = [&](const Attendee& attendee) {
    if (attendee.arrival != Arrival::NotCalled && attendee.arrival != Arrival::Queued) return false;
    const Snapshot& snapshot = job_.snapshot_of(attendee.member->rank);
    return casualty(attendee.member->rank) ||
           std::ranges::all_of(snapshot.channels, [&](const Channel& channel) {
             return channel.quiet >= launches_.patience(launch.rank) / 2;
           });
  };
  return !launch.queued && std::ranges::any_of(launch.operations, [&](const Operation* operation) {
    const Meeting& meeting = launches_.meeting(launch, *operation);
    const auto [entry, added] = quiet_.try_emplace(&meeting);
    if (added) entry->second = std::ranges::any_of(meeting.attendees, is_quiet);
    return entry->second;
  });
}

WaitGraph::Edges WaitGraph::earlier_gpu_work(const Launch& launch, uint32_t rank) {
  Edges edges;
  for (const uint32_t index : launches_.of_rank(rank)) {
    const Launch& earlier = launches_[index];
    if (earlier.order >= launch.order || earlier.on_host || !launches_.waits(earlier)) continue;
    if (earlier.stopped && !launch.stopped && !launch.teardown) continue;
    if (rank == launch.rank && share_a_stream(earlier, launch)) return {launch_node(index)};
    edges.push_back(index);
  }
  for (uint32_t& edge : edges) edge = launch_node(edge);
  return edges;
}

// With no marks, that is what a GPU that has stopped or faulted looks like. A broken link may leave one rank
// in a collective that the others finish, but not let them finish the next as well.
bool WaitGraph::is_overtaken(uint32_t rank) {
  const Snapshot& snapshot = job_.snapshot_of(rank);
  if (snapshot.knows().gpu_progress) return false;
  return std::ranges::any_of(launches_.of_rank(rank), [&](uint32_t index) {
    const Launch& launch = launches_[index];
    const Operation& first = *launch.operations.front();
    const Call call = first.arguments.call;
    if (launch.queued || (call != Call::AllReduce && call != Call::AllGather && call != Call::ReduceScatter))
      return false;
    const Meeting& meeting = launches_.meeting(launch, first);
    const auto [known, added] = passed_to_.try_emplace(&meeting, 0);
    if (added) {
      std::vector<uint64_t> finished;
      finished.reserve(meeting.attendees.size());
      for (const Attendee& attendee : meeting.attendees)
        finished.push_back(attendee.arrival == Arrival::Finished && attendee.channel != nullptr
                               ? attendee.channel->finished
                               : 0);
      std::ranges::sort(finished);
      known->second = finished[finished.size() / 2];
    }
    // A rank that has not even called those left its record earlier than they did.
    return known->second > first.position && known->second <= snapshot.channels[first.channel].issued;
  });
}

void WaitGraph::expand_launch(Node& node) {
  const Launch& launch = launches_[node.launch];
  // A rank that had been waiting for a while when it went was only waiting.
  const auto cause = casualty(launch.rank);
  if (cause && (!launch.settled || cause == Cause::GpuFault) && !launch.failed) {
    node.edges = {end_node(*cause, launch.rank)};
  } else if (is_overtaken(launch.rank)) {
    node.edges = {end_node(Cause::Overtaken, launch.rank)};
  } else if (launch.queued) {
    expand_queued(node);
  } else if (launch.teardown) {
    expand_teardown(node);
  } else {
    expand_reached(node);
  }
}

void WaitGraph::expand_reached(Node& node) {
  const Launch& launch = launches_[node.launch];
  const bool lacks_peer = launches_.lacks_peer(launch);
  for (const Operation* operation : launch.operations) {
    const Meeting& meeting = launches_.meeting(launch, *operation);
    if ((!lacks_peer || !meeting.complete) && !meeting.held_by.contains(node.launch)) {
      node.edges.push_back(meeting_node(lacks_peer ? Kind::Absence : Kind::Together, meeting));
    }
  }
  // NCCL allocates and synchronises when it connects, which waits for whatever the GPU is stuck in.
  if (!lacks_peer && launch.in_call) {
    std::ranges::copy(earlier_gpu_work(launch, launch.rank), std::back_inserter(node.edges));
  }
  node.started = !launch.in_call;
  for (const uint32_t earlier : launches_.of_rank(launch.rank)) {
    if (!launches_.may_hold_part_of(launches_[earlier], launch)) continue;
    node.started = false;
    if (!lacks_peer) node.edges.push_back(launch_node(earlier));
  }
}

void WaitGraph::expand_queued(Node& node) {
  const Launch& launch = launches_[node.launch];
  node.edges = earlier_gpu_work(launch, launch.rank);
  if (!node.edges.empty()) return;
  for (const uint32_t sibling : ranks_of(job_.process_of(launch.rank))) {
    if (sibling != launch.rank)
      std::ranges::copy(earlier_gpu_work(launch, sibling), std::back_inserter(node.edges));
  }
  // A GPU that was merely busy when its process went has not stalled.
  const auto cause = casualty(launch.rank);
  if (!node.edges.empty()) {
    node.doubt = Doubt::Borrowed;
  } else if ((cause == Cause::Gone || cause == Cause::Silent) && !launch.overdue) {
    node.edges = {end_node(*cause, launch.rank)};
  } else if (job_.snapshot_of(launch.rank).lost || job_.snapshot_of(launch.rank).partial) {
    // The work that it is queued behind may be what the snapshot lacks.
    node.edges = {end_node(Cause::Uncounted, launch.rank)};
  } else {
    node.edges = {end_node(Cause::GpuBehind, launch.rank, !launch.settled)};
  }
}

// Teardown waits for the process's own work, then for the peers on its machine. Abort waits for no peer,
// and a captured communicator also waits for its graphs to be destroyed, which cannot be seen.
void WaitGraph::expand_teardown(Node& node) {
  const Launch& launch = launches_[node.launch];
  const Snapshot& snapshot = job_.snapshot_of(launch.rank);
  for (const uint32_t rank : ranks_of(job_.process_of(launch.rank))) {
    std::ranges::copy(earlier_gpu_work(launch, rank), std::back_inserter(node.edges));
  }
  if (!node.edges.empty()) return;
  for (const Operation* operation : launch.operations) {
    const Membership& own = snapshot.membership_of(*operation);
    const Meeting& meeting = launches_.meeting(launch, *operation);
    if (own.captured && operation->arguments.call != Call::CommRevoke) {
      node.edges.push_back(end_node(Cause::Graphs, launch.rank));
      continue;
    }
    if (operation->arguments.call >= Call::CommAbort || meeting.complete) continue;
    node.edges.push_back(meeting_node(Kind::Absence, meeting));
    node.doubt = Doubt::Leaving;
  }
  if (node.edges.empty()) node.edges = {end_node(Cause::InsideNccl, launch.rank)};
}

void WaitGraph::expand_host(Node& node) {
  const uint32_t rank = node.rank.value_or(0);
  const Job::Process& process = job_.process_of(rank);
  const auto cause = casualty(rank);
  bool moving = false;
  const auto follow = [&](uint32_t owner) {
    for (const uint32_t index : launches_.of_rank(owner)) {
      const Launch& launch = launches_[index];
      if (!launches_.waits(launch) || cause == Cause::GpuFault) continue;
      if ((launch.teardown && !launch.in_call) || is_beside(launch, node.thread, *process.snapshot)) continue;
      const bool only_waiting =
          cause ? (launch.settled || launch.failed) && (launch.queued || launches_.lacks_peer(launch))
                : launch.settled || launch.failed || waits_for_a_quiet_rank(launch);
      if (only_waiting) node.edges.push_back(launch_node(index));
      moving = moving || !only_waiting;
    }
  };
  follow(rank);
  if (!node.edges.empty()) {
    const bool gave_up = !cause && std::ranges::all_of(node.edges, [&](uint32_t edge) {
      return launches_[nodes[edge].launch].stopped;
    });
    const bool is_free = process.snapshot->activity == Activity::Blocked &&
                         std::ranges::none_of(process.snapshot->pending, &Operation::is_outside);
    if (gave_up || is_free) node.doubt = Doubt::HostIsFree;
    // A launch that a heartbeat left out may lead out of what looks like a cycle.
    if (process.snapshot->partial) node.edges.push_back(end_node(Cause::Uncounted, rank));
    return;
  }
  for (const uint32_t sibling : ranks_of(process)) {
    if (sibling != rank && share_a_thread(process, rank, sibling)) follow(sibling);
  }
  const Snapshot& snapshot = *process.snapshot;
  // With no marks, a thread inside CUDA may be waiting for an operation that cannot be seen.
  const bool unseen_wait =
      snapshot.activity >= Activity::InCuda && std::ranges::any_of(snapshot.channels, &Channel::blind);
  if (!node.edges.empty()) {
    node.doubt = Doubt::Borrowed;
  } else if (cause) {
    node.edges = {end_node(*cause, rank)};
  } else if (snapshot.lost || unseen_wait) {
    node.edges = {end_node(snapshot.lost ? Cause::Uncounted : Cause::Unmarked, rank)};
  } else {
    node.edges = {end_node(Cause::NotCalled, rank, moving)};
  }
}

}  // namespace hangtrace
