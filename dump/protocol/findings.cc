#include "dump/protocol/findings.h"

#include "dump/analysis/history.h"

namespace hangtrace {

uint64_t blame_without_waits(const Report& report) {
  uint64_t blame = scramble(static_cast<uint8_t>(report.verdict) + 1U);
  for (size_t i = 0; report.mismatch && i < report.others.size(); ++i)
    blame = combine(blame, ~uint64_t{static_cast<uint32_t>(report.others[i].rank.label)});
  for (const GlobalRank rank : report.culprit_ranks()) blame = combine(blame, static_cast<uint32_t>(rank));
  return blame;
}

uint64_t blame_of(const Report& report) {
  const uint64_t blame = blame_without_waits(report);
  return report.mismatch && !report.waits.empty() ? combine(blame, report.mismatch->finished ? 2 : 1) : blame;
}

// A training loop has few call sites, so another rank that is late at one of them is news.
uint64_t site_of(const Report& report) {
  if (report.chain.empty() || report.verdict != Verdict::Missing) return 0;
  const RankOperation& stuck = report.chain.back().example;
  const uint64_t site = site_key(*stuck.rank.snapshot, stuck.operation.site);
  return site != 0 ? combine(site, blame_of(report)) : 0;
}

bool is_intact(const Report& report) {
  return std::ranges::all_of(report.ranks, [](const RankInfo& rank) {
    return (rank.presence == Presence::Running || rank.presence == Presence::Silent) &&
           std::ranges::none_of(rank.snapshot->pending, &Operation::stopped);
  });
}

size_t count_lost(const Report& report) {
  return static_cast<size_t>(std::ranges::count_if(report.ranks, [](const RankInfo& rank) {
    return rank.crashed() || rank.presence == Presence::Silent || rank.snapshot->terminated;
  }));
}

bool is_being_created(const Report& report) {
  return std::ranges::any_of(report.ranks, [](const RankInfo& rank) {
    return rank.snapshot->anchor()->state == MemberState::Creating;
  });
}

// A silent rank may have stopped waiting since, and without marks so may a call that has returned.
bool is_hung(const Report& report) {
  return report.cause != Cause::StillMoving && report.early == Early::No &&
         std::ranges::any_of(report.waits, [&](const RankOperation& wait) {
           return wait.rank.presence == Presence::Running &&
                  (report.verdict != Verdict::Unknown || wait.rank.snapshot->is_unfinished(wait.operation));
         });
}

bool is_hung_in_nccl(const Report& report) {
  const auto is_outside = [](const RankOperation& wait) { return wait.operation.is_outside(); };
  const auto counts = [&](const RankOperation& wait) {
    return !is_outside(wait) && wait.rank.presence == Presence::Running &&
           (report.verdict == Verdict::Dead || wait.operation.waited >= wait.rank.snapshot->timeout);
  };
  return is_hung(report) &&
         (std::ranges::none_of(report.waits, is_outside) || std::ranges::any_of(report.waits, counts));
}

Duration longest_pending(const Report& report) {
  Duration longest{};
  for (const RankInfo& rank : report.ranks) {
    for (const Operation& operation : rank.snapshot->pending) {
      if (operation.waited < 2 * rank.snapshot->timeout) longest = std::max(longest, operation.waited);
    }
  }
  return longest;
}

}  // namespace hangtrace
