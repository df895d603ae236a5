#include "dump/report/variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "dump/report/threads.h"
#include "dump/report/words.h"

namespace hangtrace {

std::span<const Variable> variables_of(const RankInfo& rank) {
  if (rank.snapshot == nullptr || !rank.snapshot->detail) return {};
  const std::vector<Thread>& threads = rank.snapshot->detail->threads;
  const auto main = std::ranges::find(threads, rank.snapshot->pid, &Thread::id);
  if (main != threads.end() && !main->variables.empty()) return main->variables;
  for (const Thread* thread : telling_threads(rank)) {
    if (!thread->variables.empty()) return thread->variables;
  }
  return {};
}

std::string variables_text(std::span<const Variable> variables) {
  std::string text;
  for (const auto& [name, value] : variables)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", printable(name), value);
  return text;
}

std::string steps_text(const Report& report, const RankInfo& rank) {
  const std::vector<GlobalRank> culprits = report.culprit_ranks();
  const bool all_are_culprits = culprits.size() == report.ranks.size();
  std::map<std::string, std::vector<GlobalRank>> peers;
  for (const RankInfo& other : report.ranks) {
    if (other.label == rank.label || (!all_are_culprits && std::ranges::binary_search(culprits, other.label)))
      continue;
    if (const std::string text = variables_text(variables_of(other)); !text.empty())
      peers[text].push_back(other.label);
  }
  std::string own = variables_text(variables_of(rank));
  if (peers.empty()) return own;
  const auto& [theirs, ranks] =
      *std::ranges::max_element(peers, {}, [](const auto& group) { return group.second.size(); });
  if (own == theirs) return fmt::format("{}, as on {}", own, ranks_text(ranks));
  return fmt::format("{}{} {} {}", own.empty() ? "" : own + ", where ", ranks_text(ranks),
                     ranks.size() == 1 ? "has" : "have", theirs);
}

}  // namespace hangtrace
