#include "dump/report/children.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "dump/report/threads.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

constexpr size_t kChildrenShown = 2;

// Where Python's workers wait for work.
constexpr std::string_view kPlumbing[] = {"/multiprocessing/",
                                          "/concurrent/futures/",
                                          "/selectors.py",
                                          "/threading.py",
                                          "/queue.py",
                                          "/runpy.py",
                                          "<frozen ",
                                          "<string>",
                                          "/data/_utils/worker.py",
                                          "/compile_worker/"};

enum class Suspicion : uint8_t { Idle, NotPython, Running, Asleep, Held };

bool is_plumbing(const Frame& frame) {
  return std::ranges::any_of(
      kPlumbing, [&](std::string_view part) { return frame.file.find(part) != std::string::npos; });
}

Suspicion suspicion_of(const Thread& child) {
  if (child.state == "D" || child.state == "T") return Suspicion::Held;
  if (child.stack.python.empty()) return Suspicion::NotPython;
  // Further out, a forked child has the frames of its parent.
  const auto is_own = [](const Frame& frame) { return frame.function != "_bootstrap"; };
  const bool idle = std::ranges::all_of(child.stack.python | std::views::take_while(is_own), is_plumbing);
  return idle ? Suspicion::Idle : child.state == "R" ? Suspicion::Running : Suspicion::Asleep;
}

}  // namespace

std::vector<const Thread*> stuck_children(const RankInfo& rank) {
  std::vector<const Thread*> children;
  if (rank.snapshot == nullptr || !rank.snapshot->detail) return children;
  Suspicion most = Suspicion::NotPython;
  for (const Thread& thread : rank.snapshot->detail->threads) {
    if (!thread.child || suspicion_of(thread) < most) continue;
    if (suspicion_of(thread) > most) children.clear();
    most = suspicion_of(thread);
    if (children.size() < kChildrenShown) children.push_back(&thread);
  }
  return children;
}

std::vector<std::string> children_text(const RankInfo& rank) {
  std::vector<std::string> lines;
  for (const Thread* child : stuck_children(rank))
    lines.push_back(fmt::format("child {} ({}): {}", child->id, printable(child->name),
                                thread_text(*rank.snapshot->detail, *child)));
  if (lines.empty()) return lines;
  size_t all = 0;
  size_t idle = 0;
  for (const Thread& thread : rank.snapshot->detail->threads) {
    all += thread.child ? 1 : 0;
    idle += thread.child && suspicion_of(thread) == Suspicion::Idle ? 1 : 0;
  }
  if (all > lines.size())
    lines.push_back(fmt::format("other children: {}, of which {} idle", all - lines.size(), idle));
  return lines;
}

}  // namespace hangtrace
