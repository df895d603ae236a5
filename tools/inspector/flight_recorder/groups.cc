#include "tools/inspector/flight_recorder/groups.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace hangtrace::flight_recorder {
namespace {

using RankList = Shared<std::vector<int32_t>>;
// By name, the users of the groups whose members no dump lists.
using Unlisted = std::map<std::string, std::vector<std::pair<Rank*, GroupWork*>>>;

// Gloo and NCCL count apart in a group that has both.
std::string full_name(const Group& group) { return group.gloo ? group.name + "/gloo" : group.name; }

RankList rank_list(std::vector<int32_t> ranks) {
  const uint64_t key = hash_bytes(ranks.data(), ranks.size() * sizeof(int32_t));
  return {key, std::make_shared<const std::vector<int32_t>>(std::move(ranks))};
}

Member* member_in(const Rank& rank, const Communicator& communicator) {
  const auto found = std::ranges::find(rank.members, &communicator, &Member::communicator);
  return found != rank.members.end() ? *found : nullptr;
}

void assign_work(Rank& rank, Unlisted& unlisted) {
  std::multimap<std::string_view, Member*> by_name;
  for (Member* member : rank.members) by_name.emplace(member->communicator->name, member);
  for (size_t i = 0; i < rank.trace.groups.size(); ++i) {
    GroupWork& work = rank.work.groups[i];
    if (work.empty()) continue;
    const std::string name = full_name(rank.trace.groups[i]);
    const auto [first, end] = by_name.equal_range(name);
    if (first != end && std::next(first) == end) {
      first->second->work = std::move(work);
      continue;
    }
    // The dumps disagree on who is in it, or none says.
    for (auto member = first; member != end; ++member) member->second->work.uncounted = true;
    if (unlisted[name].empty() || unlisted[name].back().first != &rank)
      unlisted[name].emplace_back(&rank, &work);
  }
}

// A rank that has no entry left of a group still has the group's counters, among others and under a number
// of its own. They place it if it has just those that it would have before its peers' stuck collective.
void place_by_counters(Member& member, uint64_t stuck, uint64_t head) {
  const Trace& trace = member.rank->trace;
  if (trace.evicted.empty() && (trace.has_status || !member.rank->work.wrapped)) return;
  const auto is_between = [&](uint64_t least, uint64_t most) {
    return std::ranges::any_of(trace.evicted, [&](const Status& status) {
      return std::cmp_greater_equal(status.enqueued, least) && std::cmp_less_equal(status.enqueued, most);
    });
  };
  const bool placed = trace.has_status && stuck != 0 && (stuck == 1 || is_between(stuck - 1, stuck - 1)) &&
                      !is_between(stuck, head) && !member.rank->work.lost;
  member.work.all_transfers = false;
  member.work.uncounted = member.work.uncounted || !placed;
  if (placed) member.work.issued = stuck - 1;
}

void place_evicted(Communicator& communicator) {
  uint64_t stuck = 0;
  uint64_t head = 0;
  for (const auto& [place, member] : communicator.members) {
    head = std::max(head, member.work.issued);
    const auto first = std::ranges::find(member.work.collectives, false, &Work::finished);
    if (first != member.work.collectives.end() && (stuck == 0 || first->operation.position < stuck))
      stuck = first->operation.position;
  }
  for (auto& [place, member] : communicator.members) {
    if (member.work.empty()) place_by_counters(member, stuck, head);
  }
}

}  // namespace

Groups::Groups(std::vector<RankTrace> traces) {
  std::set<uint64_t> measured;
  for (RankTrace& each : traces) {
    Rank& rank = ranks[each.rank] = {.number = each.rank, .work = work_of(each.trace)};
    each.trace.entries = std::vector<Entry>();
    rank.trace = std::move(each.trace);
    size = std::max(size, each.rank + 1);
    for (const Group& group : rank.trace.groups) {
      if (group.ranks.content && measured.insert(group.ranks.key).second)
        size = std::max(size, std::ranges::max(*group.ranks.content) + 1);
    }
  }
  std::vector<int32_t> everyone(static_cast<size_t>(size));
  std::iota(everyone.begin(), everyone.end(), 0);
  const RankList world = rank_list(std::move(everyone));

  // A rank lists a group only once it has used it, so its peers' dumps place it too.
  for (auto& [number, rank] : ranks) {
    for (Group& group : rank.trace.groups) {
      if (!group.ranks.content && group.is_default) group.ranks = world;
      // Gloo lists its groups before they have names, each over the last.
      if (group.ranks.content && !group.name.empty()) add(group, group.ranks);
    }
  }
  // The default group makes the ranks one job even if none has used it.
  if (std::ranges::none_of(communicators, [&](const auto& entry) { return entry.second.size == size; }))
    add({.name = "0"}, world);

  Unlisted unlisted;
  for (auto& [number, rank] : ranks) assign_work(rank, unlisted);
  // Who else is in these is not known, so nothing can be concluded from them.
  for (const auto& [name, users] : unlisted) {
    std::vector<int32_t> numbers;
    for (const auto& [rank, work] : users) numbers.push_back(rank->number);
    const Communicator& communicator = add({.name = name + "/unlisted"}, rank_list(std::move(numbers)));
    for (const auto& [rank, work] : users) {
      work->uncounted = true;
      member_in(*rank, communicator)->work = std::move(*work);
    }
  }
  for (auto& [key, communicator] : communicators) place_evicted(communicator);
}

Communicator& Groups::add(const Group& group, const RankList& listed) {
  const std::string name = full_name(group);
  const uint64_t key = combine(hash_bytes(name.data(), name.size()), listed.key);
  const auto count = static_cast<int32_t>(listed.content->size());
  const auto [entry, added] =
      communicators.try_emplace(key, Communicator{name, key, count, group.description});
  Communicator& communicator = entry->second;
  for (int32_t place = 0; added && place < count; ++place) {
    const auto rank = ranks.find((*listed.content)[place]);
    if (rank == ranks.end()) continue;
    rank->second.members.push_back(&(communicator.members[place] = {&rank->second, &communicator, place}));
  }
  return communicator;
}

}  // namespace hangtrace::flight_recorder
