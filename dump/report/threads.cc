#include "dump/report/threads.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "dump/report/places.h"
#include "dump/report/sources.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

constexpr uint32_t kComputingPercent = 20;

bool is_gpu_call(std::string_view function) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"cu", "cuda", "nccl", "pnccl"},
                             [&](std::string_view start) {
                               return function.size() > start.size() && function.starts_with(start) &&
                                      function[start.size()] >= 'A' && function[start.size()] <= 'Z';
                             });
}

// The call that the program made is the outermost; the inner ones are the library's own business.
std::string gpu_call(const Detail& detail, const Stack& stack) {
  std::string call;
  for (const Frame& frame : stack.native) {
    const std::string_view module =
        frame.module != 0 ? std::string_view(detail.modules[frame.module - 1].path) : "";
    if (is_gpu_call(frame.function)) {
      call = frame.function.substr(frame.function.starts_with('p') ? 1 : 0);
    } else if (call.empty() && module.find("/libcuda.") != std::string_view::npos) {
      call = "the CUDA driver";
    } else if (call.empty() && module.find("/libnccl.") != std::string_view::npos) {
      call = "NCCL";
    }
  }
  return call;
}

std::string activity_text(const Detail& detail, const Thread& thread) {
  if (thread.waits_in != Call::Unknown) return fmt::format("waiting in {}", traits(thread.waits_in).name);
  if (const std::string call = gpu_call(detail, thread.stack); !call.empty()) return "inside " + call;
  // A thread that waits for the GPU spins too, often in libc, so only its callers tell the two apart.
  if (thread.state == "R" || thread.cpu_percent >= kComputingPercent)
    return thread.stack.native.size() <= 1 ? "running" : "computing";
  const std::string call = thread.system_call.empty() ? "" : " in " + thread.system_call + "()";
  if (thread.state == "D") return "blocked uninterruptibly" + call;
  return (thread.ran ? "waiting" : "blocked") + call;
}

// For autograd's thread, the only one that waits for a backward pass. Otherwise null.
const Thread* lender_of(const Detail& detail, const Thread& thread) {
  const auto waits = [&](const Thread& other) {
    return &other != &thread && !other.stack.python.empty() && waits_for_backward(other.stack.python.front());
  };
  return is_autograd_thread(thread.name) && std::ranges::count_if(detail.threads, waits) == 1
             ? &*std::ranges::find_if(detail.threads, waits)
             : nullptr;
}

std::vector<Whereabouts> most_common_first(std::map<std::string, std::vector<GlobalRank>> groups) {
  std::vector<Whereabouts> list;
  list.reserve(groups.size());
  for (auto& [text, ranks] : groups) list.push_back({text, std::move(ranks)});
  std::ranges::stable_sort(list, std::greater{}, [](const Whereabouts& group) { return group.ranks.size(); });
  return list;
}

}  // namespace

std::vector<const Thread*> telling_threads(const RankInfo& rank) {
  if (rank.snapshot == nullptr || !rank.snapshot->detail) return {};
  const std::vector<Thread>& threads = rank.snapshot->detail->threads;
  const auto find = [&](uint32_t id) {
    const auto found = std::ranges::find(threads, id, &Thread::id);
    return found != threads.end() ? &*found : nullptr;
  };
  const Thread* main = find(rank.snapshot->pid);
  const Thread* caller = nullptr;
  for (const Membership& member : rank.snapshot->memberships) {
    if (member.device == rank.device && find(member.thread) != nullptr) caller = find(member.thread);
  }
  // A framework's helper thread, such as autograd's, makes calls for the main thread and then idles.
  if (caller != nullptr && main != nullptr && !main->stack.python.empty() && caller->stack.python.empty() &&
      !caller->ran && gpu_call(*rank.snapshot->detail, caller->stack).empty()) {
    caller = nullptr;
  }
  if (caller != nullptr && is_autograd_thread(caller->name)) {
    // While it works, the thread that waits for it has nothing to add.
    const Thread* lender = lender_of(*rank.snapshot->detail, *caller);
    if (lender == main) main = nullptr;
    if (lender == nullptr && main != nullptr && caller->stack.python.empty()) caller = nullptr;
  }
  std::vector<const Thread*> telling{caller, main != caller ? main : nullptr};
  std::erase(telling, nullptr);
  return telling;
}

std::string_view pool_name(const Thread& thread) {
  return std::string_view(thread.name).substr(0, thread.name.find_last_not_of("0123456789 ") + 1);
}

std::string thread_text(const Detail& detail, const Thread& thread) {
  const std::string activity = printable(activity_text(detail, thread));
  Stack stack = thread.stack;
  if (const Thread* lender = lender_of(detail, thread))
    stack.python.insert(stack.python.end(), lender->stack.python.begin(), lender->stack.python.end());
  const std::string place = place_text(detail, stack);
  return place.empty() ? activity : activity + ", at " + place;
}

std::vector<Whereabouts> whereabouts(const Report& report, const std::vector<GlobalRank>& ranks) {
  std::map<std::string, std::vector<GlobalRank>> groups;
  for (const RankInfo& rank : report.ranks) {
    const std::vector<const Thread*> threads = telling_threads(rank);
    if (threads.empty() || !std::ranges::binary_search(ranks, rank.label)) continue;
    groups[thread_text(*rank.snapshot->detail, *threads.front())].push_back(rank.label);
  }
  return most_common_first(std::move(groups));
}

std::string stacks_text(const Report& report) {
  std::map<std::string, std::vector<GlobalRank>> groups[2];  // threads that drive the job, then the rest
  for (const RankInfo& rank : report.ranks) {
    if (!rank.snapshot->detail) continue;
    const Detail& detail = *rank.snapshot->detail;
    for (const Thread& thread : detail.threads) {
      const std::string_view name = pool_name(thread);
      std::string text = printable(fmt::format("{} {}: {}", thread.child ? "child" : "thread", name,
                                               activity_text(detail, thread))) +
                         "\n";
      for (const Frame& frame : thread.stack.python)
        text += "    python  " + frame_text(detail, frame) + "\n";
      for (const Frame& frame : thread.stack.native) {
        // Where a busy thread was caught differs from one look to the next, and says little.
        const bool chance =
            thread.state == "R" && &frame == thread.stack.native.data() && thread.stack.native.size() > 1;
        if (!chance) text += "    native  " + frame_text(detail, frame) + "\n";
      }
      std::vector<GlobalRank>& ranks = groups[thread.drives ? 0 : 1][text];
      if (ranks.empty() || ranks.back() != rank.label) ranks.push_back(rank.label);
    }
  }
  std::string text;
  for (auto& group : groups) {
    for (const Whereabouts& stack : most_common_first(std::move(group)))
      text += fmt::format("\n{}, {}", ranks_text(stack.ranks), stack.text);
  }
  return text.empty() ? fmt::format("\nno stacks: {}\n", words_for(source_of(report)).no_stacks) : text;
}

}  // namespace hangtrace
