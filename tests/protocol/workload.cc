#include "tests/protocol/workload.h"

namespace hangtrace::simulation {

using namespace std::chrono_literals;

Workload::Workload(const Scenario& scenario, Time start, uint64_t run)
    : scenario_(scenario),
      dice_(combine(scenario.seed, run)),
      communicator_(combine(scenario.seed, scenario.reused_ids ? 0 : run)),
      last_finish_(start) {
  for (int rank = 0; rank < scenario.ranks(); ++rank) {
    const Time started = start + dice_.up_to(1s);
    ranks.push_back({.instance = dice_.word(),
                     .started = started,
                     .calls_at = start + 1s,
                     .issued_at = started,
                     .finished_at = started});
  }
}

Time Workload::next_change() const {
  Time next = kNever;
  for (const Rank& rank : ranks) {
    if (rank.runs() && rank.issued == finished_) next = std::min(next, rank.calls_at);
  }
  return next;
}

// A frozen process's GPU goes on with what it was given; a dead one's does not.
void Workload::advance(Time now) {
  for (Rank& rank : ranks) {
    if (!rank.runs() || rank.issued != finished_ || rank.calls_at > now) continue;
    ++rank.issued;
    rank.issued_at = now;
  }
  if (std::ranges::all_of(ranks, [&](const Rank& rank) { return rank.issued > finished_ && !rank.dead; })) {
    ++finished_;
    last_finish_ = now;
    for (Rank& rank : ranks) rank.calls_at = now + scenario_.step / 2 + dice_.up_to(scenario_.step / 2);
  }
  for (Rank& rank : ranks) {
    if (rank.dead || rank.finished == finished_) continue;
    rank.finished = finished_;
    rank.finished_at = now;
  }
}

Duration Workload::offset(int rank) const { return 1h + (scenario_.node_of(rank) * 7919 % 5) * 1h; }

Time Workload::pulse(int rank, Time now) const {
  const Rank& one = ranks[rank];
  const Time until = std::min(now, one.stopped);
  return std::max(one.looked, until - (until - one.started) % pulse_period(scenario_.timeout));
}

Membership Workload::membership(int rank) const {
  return {.id = communicator_,
          .size = scenario_.ranks(),
          .rank = rank,
          .device = rank % scenario_.ranks_each,
          .state = MemberState::Ready,
          .origin = Call::CommInitRank,
          .error = static_cast<uint8_t>(ranks[rank].error ? 6 : 0),
          .reused_id = scenario_.reused_ids};
}

Snapshot Workload::snapshot(int rank, Time now, bool own) {
  Rank& one = ranks[rank];
  if (own) one.looked = now;
  const Time at = pulse(rank, now);
  const auto since = [&](Time time) { return std::max(at - time, Duration{}); };
  Snapshot snapshot{.instance = one.instance,
                    .host = "node" + std::to_string(scenario_.node_of(rank)),
                    .pid = static_cast<uint32_t>(100 + rank),
                    .home = communicator_,
                    .launcher_rank = rank,
                    .launcher_size = scenario_.ranks(),
                    .timeout = scenario_.timeout,
                    .clock = static_cast<uint64_t>(1 + scenario_.node_of(rank)),
                    .started = one.started + offset(rank),
                    .pulse = at + offset(rank),
                    .started_wall = one.started + 1000h,
                    .exited = one.terminated && (one.dead || own),
                    .terminated = one.terminated && (one.dead || own),
                    .gone = one.dead && !one.terminated,
                    .memberships = {membership(rank)}};
  if (snapshot.gone && one.noticed) {
    snapshot.died = *one.noticed + offset(rank);
    snapshot.signal = scenario_.signals_known ? one.signal : 0;
  }
  snapshot.channels = {
      {.flow = Flow::Creation, .issued = 1, .finished = 1, .quiet = since(ranks[0].started + 1s)},
      {.issued = one.issued, .finished = one.finished, .quiet = since(one.issued_at)}};
  if (one.issued > one.finished) {
    snapshot.pending = {{.id = one.issued,
                         .launch = one.issued,
                         .channel = 1,
                         .position = one.issued,
                         .arguments = {.call = Call::AllReduce},
                         .gpu = GpuState::Reached,
                         .age = since(one.issued_at),
                         .waited = since(std::max(one.issued_at, one.resumed))}};
  }
  if (one.dead && one.finished != 0)
    snapshot.last_meetings = {{communicator_, one.finished, since(one.finished_at)}};
  return snapshot;
}

}  // namespace hangtrace::simulation
