#include "tools/recorder/lanes.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>

namespace hangtrace::recorder {
namespace {

// PyTorch's watchdog looks at its work every 100 ms.
constexpr Duration kSeenTogether = std::chrono::milliseconds(200);

// The operations that some lanes hold at one position.
struct Tally {
  Arguments example;
  size_t holders = 0;
  bool calls_differ = false;
  bool sizes_differ = false;
  bool unsized = false;

  void add(const Arguments& arguments) {
    if (holders++ == 0) example = arguments;
    calls_differ = calls_differ || (arguments.call != example.call && !has_peer(traits(example.call).flow));
    sizes_differ = sizes_differ || signature(arguments) != signature(example);
    unsized = unsized || arguments.type == kUnrecorded;
  }
  [[nodiscard]] bool differs() const { return calls_differ || (sizes_differ && !unsized); }
  [[nodiscard]] Digest digest(const Arguments& arguments) const {
    const uint64_t key = unsized ? static_cast<uint64_t>(arguments.call) : signature(arguments);
    return {key, key};
  }
};

const Arguments* arguments_at(const Lane& lane, uint64_t position) {
  const auto found = std::ranges::lower_bound(lane.works, position, {},
                                              [](const Work* work) { return work->operation.position; });
  const bool held = found != lane.works.end() && (*found)->operation.position == position &&
                    (*found)->operation.arguments.call != Call::Unknown;
  return held ? &(*found)->operation.arguments : nullptr;
}

// Rings start at different positions, so no digest can cover all that went before. Lanes get checkpoints
// only where they first differ and just before, which is all that the analysis would use.
void set_checkpoints(std::span<Lane* const> lanes) {
  std::map<uint64_t, Tally> tallies;
  std::vector<uint64_t> heads;
  for (const Lane* lane : lanes) {
    heads.push_back(lane->issued);
    for (const Work* work : lane->works) {
      const Operation& operation = work->operation;
      if (operation.arguments.call != Call::Unknown) tallies[operation.position].add(operation.arguments);
    }
  }
  std::ranges::sort(heads);
  const auto all_hold = [&](const auto& at) {
    return at.second.holders == static_cast<size_t>(heads.end() - std::ranges::lower_bound(heads, at.first));
  };
  auto disputed =
      std::ranges::find_if(tallies, [&](const auto& at) { return at.second.differs() && all_hold(at); });
  if (disputed == tallies.end())
    disputed = std::ranges::find_if(tallies, [](const auto& at) { return at.second.differs(); });
  if (disputed == tallies.end()) return;

  const auto& [position, tally] = *disputed;
  const auto before = disputed == tallies.begin() ? disputed : std::prev(disputed);
  for (Lane* lane : lanes) {
    if (const Arguments* arguments = arguments_at(*lane, position)) {
      if (!before->second.differs() && all_hold(*before)) lane->checkpoints.push_back({before->first});
      lane->checkpoints.push_back({position, tally.digest(*arguments)});
    } else if (lane->issued >= position) {
      lane->checkpoints.push_back({position + 1});  // its side is not known
    }
  }
}

// What has finished although a rank has not called it either did so after that rank's dump, or failed. It
// stays in the picture, so that the job is not called healthy.
void doubt(Work& work, Rank& behind) {
  work.operation.gpu = GpuState::Unknown;
  behind.outdated = true;
}

void fill_collectives(Communicator& communicator) {
  std::vector<Lane*> lanes;
  Work* newest = nullptr;  // that proves that all have called it
  for (auto& [place, seat] : communicator.seats) {
    if (seat.work.issued == 0 && seat.work.collectives.empty()) continue;
    Lane& lane = seat.lanes[{Flow::Collective, 0}];
    lane.issued = seat.work.issued;
    for (Work& work : seat.work.collectives) {
      lane.works.push_back(&work);
      if (!seat.work.uncounted && work.finished() && work.needs_all() &&
          (newest == nullptr || work.operation.position > newest->operation.position)) {
        newest = &work;
      }
    }
    if (!seat.work.uncounted) lanes.push_back(&lane);
  }
  for (auto& [place, seat] : communicator.seats) {
    if (newest != nullptr && !seat.work.uncounted && seat.work.issued < newest->operation.position)
      doubt(*newest, *seat.rank);
  }
  set_checkpoints(lanes);
}

void number(Lane& lane, uint64_t before) {
  lane.issued = before;
  for (Work* work : lane.works) work->operation.position = ++lane.issued;
}

// How many of a lane's operations came before a collective, if all of those were over with it.
std::optional<uint64_t> count_before(const Lane& lane, const Work& collective) {
  uint64_t count = 0;
  for (const Work* work : lane.works) {
    if (work->operation.id > collective.operation.id) break;
    if (!work->finished() || work->seen > collective.seen + kSeenTogether) return std::nullopt;
    ++count;
  }
  return count;
}

// A collective that both ranks have finished, with no transfer of theirs in flight, is a common start.
bool number_from_collective(const Seat& sender, Lane& sends, const Seat& receiver, Lane& receives) {
  if (sender.rank->work.holes || receiver.rank->work.holes) return false;
  for (const Seat* mine : sender.rank->seats) {
    const auto theirs = std::ranges::find(receiver.rank->seats, mine->communicator, &Seat::communicator);
    if (theirs == receiver.rank->seats.end() || mine->work.uncounted || (*theirs)->work.uncounted) continue;
    for (const Work& work : std::views::reverse(mine->work.collectives)) {
      const Work* other = (*theirs)->work.collective_at(work.operation.position);
      if (other == nullptr || !work.finished() || !other->finished() || !work.needs_all()) continue;
      const auto sent = count_before(sends, work);
      const auto received = count_before(receives, *other);
      if (!sent || !received) break;
      number(sends, std::max(*sent, *received) - *sent);
      number(receives, std::max(*sent, *received) - *received);
      return true;
    }
  }
  return false;
}

void pair(const Seat& sender, Lane& sends, const Seat& receiver, Lane& receives) {
  const auto is_over = [](const Lane& lane) { return std::ranges::all_of(lane.works, &Work::finished); };
  if (sender.work.all_transfers && receiver.work.all_transfers) {
    set_checkpoints(std::array{&sends, &receives});
  } else if (is_over(sends) && is_over(receives)) {
    return;
  } else if (!number_from_collective(sender, sends, receiver, receives)) {
    // A small send finishes before it is received, and so does one half of a batch that is stuck.
    for (const Lane* lane : {&sends, &receives}) {
      for (Work* work : lane->works) {
        if (work->finished()) continue;
        work->operation.position = 0;
        work->operation.gpu = GpuState::Unknown;
      }
    }
    return;
  }
  for (Work* work : receives.works) {
    if (work->finished() && work->operation.position > sends.issued) doubt(*work, *sender.rank);
  }
}

void fill_transfers(Communicator& communicator) {
  for (auto& [place, seat] : communicator.seats) {
    for (Work& work : seat.work.transfers) {
      const Flow flow = traits(work.operation.arguments.call).flow;
      const int32_t peer = work.operation.arguments.peer;
      if (!has_peer(flow)) continue;
      Lane& lane = seat.lanes[{flow, peer}];
      lane.works.push_back(&work);
      work.operation.position = ++lane.issued;
      if (const auto other = communicator.seats.find(peer); other != communicator.seats.end())
        other->second.lanes.try_emplace({flow == Flow::Send ? Flow::Recv : Flow::Send, place});
    }
  }
  for (auto& [place, seat] : communicator.seats) {
    for (auto& [key, lane] : seat.lanes) {
      const auto other = communicator.seats.find(key.second);
      if (key.first != Flow::Send || other == communicator.seats.end()) continue;
      if (!seat.work.uncounted && !other->second.work.uncounted)
        pair(seat, lane, other->second, other->second.lanes.at({Flow::Recv, place}));
    }
  }
}

}  // namespace

void fill_lanes(Seating& seating) {
  for (auto& [key, communicator] : seating.communicators) fill_collectives(communicator);
  for (auto& [key, communicator] : seating.communicators) fill_transfers(communicator);
}

}  // namespace hangtrace::recorder
