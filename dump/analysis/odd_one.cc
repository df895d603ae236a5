#include "dump/analysis/odd_one.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "dump/analysis/history.h"

namespace hangtrace {

const Exception* exception_of(const Report& report, const RankInfo& rank) {
  if (rank.snapshot == nullptr) return nullptr;
  if (report.mismatch) {
    for (const Side& side : report.mismatch->sides) {
      if (side.example.label != rank.label || !side.operation) continue;
      if (const Exception* exception = exception_at(*side.example.snapshot, *side.operation))
        return exception;
    }
  }
  const Snapshot& snapshot = *rank.snapshot;
  if (!snapshot.detail) return nullptr;
  // A framework ends its communicators by itself on the way out.
  for (const Operation& operation : std::views::reverse(snapshot.detail->history)) {
    if (const Exception* exception = exception_at(snapshot, operation)) return exception;
    if (snapshot.channels[operation.channel].flow != Flow::Teardown) break;
  }
  for (const Thread& thread : snapshot.detail->threads) {
    if (thread.drives && !thread.stack.exception.type.empty()) return &thread.stack.exception;
  }
  return nullptr;
}

const RankInfo* first_to_raise(const Report& report) {
  for (const Culprit& culprit : report.culprits) {
    const Exception* own = exception_of(report, culprit.rank);
    if (own == nullptr) continue;
    const auto has_not = [&](const RankInfo& rank) {
      const Exception* other = exception_of(report, rank);
      return rank.snapshot->detail && (other == nullptr || other->type != own->type);
    };
    return std::ranges::any_of(report.ranks, has_not) ? &culprit.rank : nullptr;
  }
  return nullptr;
}

const RankInfo* odd_one_out(const Report& report) {
  if (const RankInfo* rank = first_to_raise(report)) return rank;
  if (report.verdict != Verdict::Deadlock) return nullptr;
  // Of each rank's oldest launch, the first call: the rest of an all-to-all differs from rank to rank.
  std::map<GlobalRank, const Operation*> oldest;
  for (const RankOperation& wait : report.waits) {
    const Operation*& kept = oldest.try_emplace(wait.rank.label, &wait.operation).first->second;
    for (const Operation& part : wait.rank.snapshot->pending) {
      if (part.launch == wait.operation.launch && part.id < kept->id) kept = &part;
    }
  }
  std::map<uint64_t, size_t> counts;  // by origin
  for (const auto& [rank, operation] : oldest) ++counts[operation->origin];
  const auto is_alone = [&](const Culprit& culprit) {
    const auto own = oldest.find(culprit.rank.label);
    return own != oldest.end() && counts[own->second->origin] == 1;
  };
  if (std::ranges::count_if(report.culprits, is_alone) != 1 || report.culprits.size() < 2) return nullptr;
  return &std::ranges::find_if(report.culprits, is_alone)->rank;
}

}  // namespace hangtrace
