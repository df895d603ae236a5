#include "tools/inspector/flight_recorder/channels.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>

namespace hangtrace::flight_recorder {
namespace {

// PyTorch's watchdog looks at its work every 100 ms.
constexpr Duration kSeenTogether = std::chrono::milliseconds(200);

// The operations that some channels hold at one position.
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

const Arguments* arguments_at(const ChannelWork& side, uint64_t position) {
  const auto found = std::ranges::lower_bound(side.works, position, {},
                                              [](const Work* work) { return work->operation.position; });
  const bool held = found != side.works.end() && (*found)->operation.position == position &&
                    (*found)->operation.arguments.call != Call::Unknown;
  return held ? &(*found)->operation.arguments : nullptr;
}

// Rings start at different positions, so no digest can cover all that went before. Lanes get checkpoints
// only where they first differ and just before, which is all that the analysis would use.
void set_checkpoints(std::span<ChannelWork* const> channels) {
  std::map<uint64_t, Tally> tallies;
  std::vector<uint64_t> heads;
  for (const ChannelWork* side : channels) {
    heads.push_back(side->issued);
    for (const Work* work : side->works) {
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
  for (ChannelWork* side : channels) {
    if (const Arguments* arguments = arguments_at(*side, position)) {
      if (!before->second.differs() && all_hold(*before)) side->checkpoints.push_back({before->first});
      side->checkpoints.push_back({position, tally.digest(*arguments)});
    } else if (side->issued >= position) {
      side->checkpoints.push_back({position + 1});  // its side is not known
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
  std::vector<ChannelWork*> channels;
  Work* newest = nullptr;  // that proves that all have called it
  for (auto& [place, member] : communicator.members) {
    if (member.work.issued == 0 && member.work.collectives.empty()) continue;
    ChannelWork& side = member.channels[{Flow::Collective, 0}];
    side.issued = member.work.issued;
    for (Work& work : member.work.collectives) {
      side.works.push_back(&work);
      if (!member.work.uncounted && work.finished() && work.needs_all() &&
          (newest == nullptr || work.operation.position > newest->operation.position)) {
        newest = &work;
      }
    }
    if (!member.work.uncounted) channels.push_back(&side);
  }
  for (auto& [place, member] : communicator.members) {
    if (newest != nullptr && !member.work.uncounted && member.work.issued < newest->operation.position)
      doubt(*newest, *member.rank);
  }
  set_checkpoints(channels);
}

void number(ChannelWork& side, uint64_t before) {
  side.issued = before;
  for (Work* work : side.works) work->operation.position = ++side.issued;
}

// How many of a side's operations came before a collective, if all of those were over with it.
std::optional<uint64_t> count_before(const ChannelWork& side, const Work& collective) {
  uint64_t count = 0;
  for (const Work* work : side.works) {
    if (work->operation.id > collective.operation.id) break;
    if (!work->finished() || work->seen > collective.seen + kSeenTogether) return std::nullopt;
    ++count;
  }
  return count;
}

// A collective that both ranks have finished, with no transfer of theirs in flight, is a common start.
bool number_from_collective(const Member& sender, ChannelWork& sends, const Member& receiver,
                            ChannelWork& receives) {
  if (sender.rank->work.holes || receiver.rank->work.holes) return false;
  for (const Member* mine : sender.rank->members) {
    const auto theirs = std::ranges::find(receiver.rank->members, mine->communicator, &Member::communicator);
    if (theirs == receiver.rank->members.end() || mine->work.uncounted || (*theirs)->work.uncounted) continue;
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

void pair(const Member& sender, ChannelWork& sends, const Member& receiver, ChannelWork& receives) {
  const auto is_over = [](const ChannelWork& side) {
    return std::ranges::all_of(side.works, &Work::finished);
  };
  if (sender.work.all_transfers && receiver.work.all_transfers) {
    set_checkpoints(std::array{&sends, &receives});
  } else if (is_over(sends) && is_over(receives)) {
    return;
  } else if (!number_from_collective(sender, sends, receiver, receives)) {
    // A small send finishes before it is received, and so does one half of a batch that is stuck.
    for (const ChannelWork* side : {&sends, &receives}) {
      for (Work* work : side->works) {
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
  for (auto& [place, member] : communicator.members) {
    for (Work& work : member.work.transfers) {
      const Flow flow = traits(work.operation.arguments.call).flow;
      const int32_t peer = work.operation.arguments.peer;
      if (!has_peer(flow)) continue;
      ChannelWork& side = member.channels[{flow, peer}];
      side.works.push_back(&work);
      work.operation.position = ++side.issued;
      if (const auto other = communicator.members.find(peer); other != communicator.members.end())
        other->second.channels.try_emplace({flow == Flow::Send ? Flow::Recv : Flow::Send, place});
    }
  }
  for (auto& [place, member] : communicator.members) {
    for (auto& [key, side] : member.channels) {
      const auto other = communicator.members.find(key.second);
      if (key.first != Flow::Send || other == communicator.members.end()) continue;
      if (!member.work.uncounted && !other->second.work.uncounted)
        pair(member, side, other->second, other->second.channels.at({Flow::Recv, place}));
    }
  }
}

}  // namespace

void fill_channels(Groups& groups) {
  for (auto& [key, communicator] : groups.communicators) fill_collectives(communicator);
  for (auto& [key, communicator] : groups.communicators) fill_transfers(communicator);
}

}  // namespace hangtrace::flight_recorder
