#include "tools/inspector/flight_recorder/conversion.h"

#include <algorithm>
#include <charconv>

#include "tools/inspector/flight_recorder/channels.h"

namespace hangtrace::flight_recorder {
namespace {

// A dump does not say when it was taken. With this timeout whatever is unfinished in it is overdue.
constexpr Duration kTimeout = std::chrono::microseconds(1);

// Reports name a communicator by its first four hexadecimal digits, and PyTorch names a group by a count or
// a hash. This makes the two read the same.
uint64_t id_of(const Communicator& communicator, uint64_t job) {
  constexpr int kRest = 48;
  const uint64_t hash = combine(job, communicator.key);
  uint64_t digits = hash >> kRest;
  const char* name = communicator.name.data();
  std::from_chars(name, name + std::min<size_t>(communicator.name.size(), 4), digits, 16);
  return digits << kRest | hash >> (64 - kRest);
}

void add_channel(Flow flow, int32_t peer, ChannelWork& side, Converted& into) {
  Snapshot& state = into.state;
  const auto index = static_cast<uint32_t>(state.channels.size());
  Channel channel{.membership = static_cast<uint32_t>(state.memberships.size() - 1),
                  .flow = flow,
                  .peer = peer,
                  .issued = side.issued,
                  .finished = side.issued,
                  .quiet = state.pulse - state.started,
                  .checkpoints = std::move(side.checkpoints)};
  std::optional<uint64_t> stuck;  // the first launch that is unfinished
  for (const Work* work : side.works) {
    Operation& operation = into.history.emplace_back(work->operation);
    operation.channel = index;
    operation.stream = channel.membership + 1;
    channel.quiet = operation.age;
    if (work->finished()) continue;
    operation.waited = std::max(operation.age, kTimeout);
    if (!stuck) channel.finished = std::max<uint64_t>(operation.position, 1) - 1;
    stuck = stuck.value_or(operation.launch);
    // Sends to different peers may have communicators of their own, so each channel has its own oldest.
    if (operation.launch == *stuck) state.pending.push_back(operation);
  }
  channel.quiet = std::max(channel.quiet, kTimeout);
  state.channels.push_back(std::move(channel));
}

Converted convert(Rank& rank, int32_t size, uint64_t job) {
  const uint64_t instance = combine(job, static_cast<uint32_t>(rank.number));
  Converted result{.state = {.instance = instance,
                             .launcher_rank = rank.number,
                             .launcher_size = size,
                             .nccl_version = rank.trace.nccl_version,
                             .timeout = kTimeout,
                             .marks = rank.work.timed ? Marks::All : Marks::Off,
                             .clock = instance,
                             .started = rank.work.first,
                             .pulse = rank.work.last,
                             .started_wall = rank.work.first,
                             .lost = rank.work.lost,
                             .source = Source::FlightRecorder},
                   .sites = std::move(rank.trace.sites)};
  Snapshot& state = result.state;
  for (Member* member : rank.members) {
    state.memberships.push_back({.id = id_of(*member->communicator, job),
                                 .size = member->communicator->size,
                                 .rank = member->place,
                                 .state = MemberState::Ready,
                                 .uncounted = member->work.uncounted || rank.outdated,
                                 .name = member->communicator->description});
    for (auto& [key, side] : member->channels) add_channel(key.first, key.second, side, result);
    member->channels.clear();
    member->work = {};
  }
  std::ranges::sort(result.history, {}, &Operation::id);
  std::ranges::sort(state.pending, {}, &Operation::id);
  return result;
}

}  // namespace

Snapshot Converted::snapshot(Want want) const {
  Snapshot result = state;
  if (want == Want::State) return result;
  result.detail = std::make_shared<Detail>(Detail{.history = OperationList(history)});
  for (uint32_t i = 0; i < sites.size(); ++i) result.detail->sites.push_back({i + 1, *sites[i].content});
  return result;
}

std::vector<Converted> convert(std::vector<RankTrace> traces, uint64_t salt) {
  Groups groups(std::move(traces));
  fill_channels(groups);
  uint64_t job = salt;
  Duration start = Duration::max();
  for (const auto& [number, rank] : groups.ranks) {
    job = combine(job, static_cast<uint64_t>(rank.work.first.count()));
    if (rank.work.last != Duration{}) start = std::min(start, rank.work.first);
  }
  std::vector<Converted> converted;
  for (auto& [number, rank] : groups.ranks) {
    // Jobs are ordered by their start, and a dump with no entries has no time in it.
    if (rank.work.last == Duration{} && start != Duration::max()) rank.work.first = rank.work.last = start;
    converted.push_back(convert(rank, groups.size, job));
  }
  return converted;
}

}  // namespace hangtrace::flight_recorder
