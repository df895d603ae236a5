#include "dump/analysis/omissions.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "dump/analysis/history.h"
#include "dump/format/frames.h"

namespace hangtrace {
namespace {

constexpr uint64_t kCallsCompared = 8;
constexpr uint64_t kLongestRun = 256;
constexpr size_t kAbsentRanksCompared = 16;

// One rank's calls on a channel.
class Calls {
 public:
  Calls(const Snapshot& snapshot, uint32_t channel) : snapshot_(snapshot), history_(snapshot, channel) {}

  [[nodiscard]] bool has(uint64_t position) const { return history_.contains(position); }
  [[nodiscard]] uint64_t last() const { return history_.last(); }
  [[nodiscard]] Operation at(uint64_t position) const { return history_.find(position).value(); }
  // 0 if it is not known.
  [[nodiscard]] uint64_t site(uint64_t position) const {
    if (!has(position)) return 0;
    const auto [key, added] = keys_.try_emplace(at(position).site);
    if (added) key->second = site_key(snapshot_, key->first);
    return key->second;
  }
  [[nodiscard]] uint64_t look(uint64_t position, bool with_site) const {
    return combine(signature(at(position).arguments), with_site ? site(position) : 0);
  }

 private:
  const Snapshot& snapshot_;
  History history_;
  mutable std::unordered_map<uint32_t, uint64_t> keys_;  // by site
};

// How many calls are seen to be alike from these positions on; 0 if one is not.
uint64_t count_alike(const Calls& one, uint64_t from, const Calls& other, uint64_t other_from, bool by_site) {
  uint64_t count = 0;
  for (; count < kCallsCompared && one.has(from + count) && other.has(other_from + count); ++count) {
    if (one.look(from + count, by_site) != other.look(other_from + count, by_site)) return 0;
  }
  return count;
}

// Whether `fewer` from `start` on is `more` without a run of `length` calls there.
bool lacks_run(const Calls& more, const Calls& fewer, uint64_t start, uint64_t length, bool by_site) {
  const uint64_t alike = count_alike(more, start + length, fewer, start, by_site);
  if (!more.has(start) || alike < std::min<uint64_t>(length, 2)) return false;
  const bool turns_up_later = alike < kCallsCompared && fewer.has(start + alike) &&
                              fewer.look(start + alike, by_site) == more.look(start, by_site);
  // In a loop, one odd call also looks like a shift, but leaves the histories in step after it.
  const bool is_one_odd_call = count_alike(more, start + 1, fewer, start + 1, by_site) > 0 ||
                               (length > 1 && more.site(start) == fewer.site(start));
  return !turns_up_later && !is_one_odd_call;
}

// Calls with equal arguments may have paired wrongly before the digests differed. Nothing if the two are not
// seen to run the same program.
std::optional<uint64_t> where_sites_part(const Calls& one, const Calls& other, uint64_t position) {
  for (uint64_t start = position; position - start < kLongestRun; --start) {
    if (one.site(start - 1) == 0 || other.site(start - 1) == 0) break;
    if (one.site(start - 1) == other.site(start - 1)) return start;
  }
  return std::nullopt;
}

// Whether a thread of the job's own made the call, and not one that a framework runs for another.
bool is_independent(const Snapshot& snapshot, const Operation& operation) {
  const Stack* stack = call_site(snapshot, operation.site);
  const Frame* frame = stack != nullptr ? users_frame(*snapshot.detail, *stack) : nullptr;
  return frame != nullptr && std::ranges::none_of(stack->python, waits_for_backward) &&
         (is_users(*snapshot.detail, *frame) ||
          (!stack->python.empty() && stack->python.back().function == "_bootstrap"));
}

// The collective channel on which a rank is behind a waiter.
std::optional<uint32_t> channel_behind(const RankInfo& rank, const RankOperation& waiter) {
  const uint64_t id = waiter.rank.snapshot->membership_of(waiter.operation).id;
  for (uint32_t index = 0; index < rank.snapshot->channels.size(); ++index) {
    const Channel& channel = rank.snapshot->channels[index];
    const Membership& member = rank.snapshot->memberships[channel.membership];
    if (channel.flow == Flow::Collective && member.id == id && member.device == rank.device &&
        !member.uncounted && channel.issued < waiter.operation.position)
      return index;
  }
  return std::nullopt;
}

const RankInfo* info_of(const Report& report, GlobalRank label) {
  const auto found = std::ranges::lower_bound(report.ranks, label, {}, &RankInfo::label);
  return found != report.ranks.end() && found->label == label ? &*found : nullptr;
}

bool is_in_a_collective(const Link& link) {
  return link.example.rank.snapshot->channels[link.example.operation.channel].flow == Flow::Collective;
}

// All of the absent whose histories are at hand must lack the same calls.
bool blame_extra_calls(Report& report, const Link& link) {
  if (!is_in_a_collective(link) || link.ranks.empty() ||
      link.ranks.size() + link.unheard.size() >= link.absent.size())
    return false;
  std::optional<Omission> omission;
  Side majority{link.absent};
  size_t compared = 0;
  for (const GlobalRank label : link.absent) {
    const RankInfo* rank = info_of(report, label);
    if (rank == nullptr || !rank->snapshot->detail) continue;
    const std::optional<uint32_t> channel = channel_behind(*rank, link.example);
    const std::optional<Omission> own = channel ? find_omission(link.example, *rank, *channel) : std::nullopt;
    if (!own || (omission && omission->call.operation.position != own->call.operation.position)) return false;
    if (!omission)
      majority = {link.absent, *rank, *channel,
                  History(*rank->snapshot, *channel).find(own->call.operation.position)};
    omission = own;
    if (++compared == kAbsentRanksCompared) break;
  }
  if (compared < 2) return false;
  const auto& [maker, call] = omission->call;
  report.mismatch = {.position = call.position,
                     .agreed = call.position - 1,
                     .differed = call.position,
                     .sides = {std::move(majority), {link.ranks, maker, call.channel, call}},
                     .finished = true};
  report.omission = {maker.label, omission->call, omission->count, true, true};
  report.verdict = Verdict::Mismatch;
  report.cause = Cause::Disagrees;
  report.guessed = false;
  report.culprits.clear();
  report.others.clear();
  for (const GlobalRank label : link.ranks) {
    if (const RankInfo* rank = info_of(report, label)) report.culprits.push_back({*rank, Cause::Disagrees});
  }
  return true;
}

}  // namespace

std::optional<Omission> find_omission(const Mismatch& mismatch, bool second_is_blamed) {
  if (mismatch.position == 0 || mismatch.position != mismatch.agreed + 1 || mismatch.race)
    return std::nullopt;
  const std::vector<Side>& sides = mismatch.sides;
  const Calls calls[] = {{*sides[0].example.snapshot, sides[0].channel},
                         {*sides[1].example.snapshot, sides[1].channel}};
  const auto attempt = [&](size_t longer, uint64_t start, uint64_t shortest, uint64_t longest, bool by_site) {
    std::optional<Omission> found;
    for (uint64_t length = shortest; length <= longest && !found; ++length) {
      if (!lacks_run(calls[longer], calls[1 - longer], start, length, by_site)) continue;
      const bool extra = longer == 1 && second_is_blamed;
      found = {sides[extra ? 1 : 1 - longer].example.label,
               {sides[longer].example, calls[longer].at(start)},
               length,
               extra,
               by_site};
    }
    return found;
  };
  // In a loop, to leave out some of its calls is to repeat the others. One call is the likeliest, and then a
  // gap. A compiler may give one line several sites, so the arguments alone come before a run of extra calls.
  const std::optional<uint64_t> parted = where_sites_part(calls[0], calls[1], mismatch.position);
  const auto by_site = [&](size_t longer, uint64_t shortest, uint64_t longest) {
    return parted ? attempt(longer, *parted, shortest, longest, true) : std::nullopt;
  };
  std::optional<Omission> found = by_site(0, 1, 1);
  if (!found) found = by_site(1, 1, 1);
  if (!found) found = by_site(0, 2, kLongestRun);
  for (size_t longer = 0; longer < 2 && !found; ++longer)
    found = attempt(longer, mismatch.position, 1, 1, false);
  return found ? found : by_site(1, 2, kLongestRun);
}

std::optional<Omission> find_omission(const RankOperation& waiter, const RankInfo& absent, uint32_t channel) {
  const Calls more(*waiter.rank.snapshot, waiter.operation.channel);
  const Calls fewer(*absent.snapshot, channel);
  const auto same = [&](uint64_t ahead, uint64_t at) {
    return more.site(ahead) != 0 && more.site(ahead) == fewer.site(at);
  };
  const uint64_t end = waiter.operation.position - 1;
  uint64_t parted = end;  // the last position at which their sites differ
  while (same(parted, parted)) --parted;
  if (!more.has(parted) || !fewer.has(parted)) return std::nullopt;
  // Walk back while the calls of the absent rank are the waiter's later ones; the run begins at the earliest
  // difference.
  for (uint64_t length = 1; length <= kLongestRun && length < more.last(); ++length) {
    const uint64_t from = std::min(end, more.last() - length);
    uint64_t start = 0;
    for (uint64_t at = from; more.has(at) && same(at + length, at); --at) {
      if (!same(at, at)) start = at;
    }
    if (start != 0 && (length == 1 || from > start))
      return Omission{absent.label, {waiter.rank, more.at(start)}, length, false, true};
  }
  return std::nullopt;
}

void explain_shortfall(Report& report) {
  if (report.verdict != Verdict::Missing && report.verdict != Verdict::Deadlock) return;
  if (std::ranges::any_of(report.chain, [&](const Link& link) { return blame_extra_calls(report, link); }))
    return;
  if (report.verdict != Verdict::Missing || report.chain.empty() || report.culprits.empty()) return;
  const Link& link = report.chain.back();
  const RankInfo& rank = report.culprits.front().rank;
  if (!is_in_a_collective(link) || rank.snapshot == nullptr ||
      !std::ranges::binary_search(link.absent, rank.label))
    return;
  if (const std::optional<uint32_t> channel = channel_behind(rank, link.example))
    report.omission = find_omission(link.example, rank, *channel);
}

std::optional<std::pair<RankOperation, Operation>> find_race(const Mismatch& mismatch) {
  for (const Side& side : mismatch.sides | std::views::take(2) | std::views::reverse) {
    const Snapshot& snapshot = *side.example.snapshot;
    if (!side.operation || side.operation->thread == 0 || !is_independent(snapshot, *side.operation))
      continue;
    const History history(snapshot, side.channel);
    for (uint64_t distance = 1; distance <= kCallsCompared; ++distance) {
      for (const uint64_t position : {mismatch.position + distance, mismatch.position - distance}) {
        const auto near = history.find(position);
        if (near && near->thread != side.operation->thread && is_independent(snapshot, *near))
          return {{{side.example, *side.operation}, *near}};
      }
    }
  }
  return std::nullopt;
}

}  // namespace hangtrace
