#include "tools/inspector/verbs/export/stack_groups.h"

#include <algorithm>
#include <unordered_map>

#include "dump/report/threads.h"
#include "dump/report/words.h"

namespace hangtrace::inspector {
namespace {

uint64_t with_text(uint64_t key, std::string_view text) {
  return combine(key, hash_bytes(text.data(), text.size()));
}

uint64_t with_frames(uint64_t key, const Detail& detail, const std::vector<Frame>& frames) {
  for (const Frame& frame : frames) {
    key = with_text(key, frame.function);
    if (!frame.file.empty()) {
      key = combine(with_text(key, frame.file), frame.line);
    } else if (frame.module != 0) {
      key = combine(with_text(key, detail.modules[frame.module - 1].path), frame.offset);
    }
  }
  return key;
}

}  // namespace

std::vector<StackGroup> group_stacks(const Report& report) {
  const std::vector<GlobalRank> culprits = report.culprit_ranks();
  std::vector<StackGroup> groups;
  std::unordered_map<uint64_t, size_t> numbers;
  for (const RankInfo& rank : report.ranks) {
    if (!rank.snapshot->detail) continue;
    const Detail& detail = *rank.snapshot->detail;
    for (const Thread& thread : detail.threads) {
      const std::string_view name = pool_name(thread);
      const bool blamed = thread.drives && std::ranges::binary_search(culprits, rank.label);
      const bool running = thread.state == "R";
      uint64_t key = with_text(with_text(combine(blamed, thread.drives), name), thread.state);
      key = with_frames(key, detail, thread.stack.python);
      if (!running) {
        key = with_frames(with_text(key, thread.system_call), detail, thread.stack.native);
      } else if (thread.drives) {
        key = with_text(key, thread_text(detail, thread));
      }
      const auto [entry, added] = numbers.try_emplace(key, groups.size());
      if (added) groups.push_back({&rank, &thread, printable(name), {}, blamed, running});
      std::vector<GlobalRank>& ranks = groups[entry->second].ranks;
      if (ranks.empty() || ranks.back() != rank.label) ranks.push_back(rank.label);
    }
  }
  std::ranges::stable_sort(groups, std::greater{}, [](const StackGroup& group) {
    return std::tuple(group.thread->drives, group.blamed, group.ranks.size());
  });
  return groups;
}

}  // namespace hangtrace::inspector
