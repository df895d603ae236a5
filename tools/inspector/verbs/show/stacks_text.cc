#include "tools/inspector/verbs/show/stacks_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "dump/analysis/history.h"
#include "dump/report/children.h"
#include "dump/report/places.h"
#include "dump/report/sources.h"
#include "dump/report/threads.h"
#include "dump/report/words.h"

namespace hangtrace::inspector::history {
namespace {

// Innermost first. From the interpreter outwards, the Python frames say the same better.
std::string frames_text(const Detail& detail, const Stack& stack, bool in_full, const Paint& paint) {
  const Frame* own = users_frame(detail, stack);
  std::string text;
  const auto add = [&](std::string_view kind, const Frame& frame) {
    text += fmt::format("    {}  {}\n", paint(Style::Faint, kind),
                        paint(&frame == own ? Style::Strong : Style::Plain, frame_text(detail, frame)));
  };
  for (auto frame = stack.native.begin(); frame != stack.native.end();) {
    if (!in_full && !stack.python.empty() && frame->function.starts_with("_PyEval_EvalFrame")) break;
    const auto named = std::find_if(frame, stack.native.end(), [&](const Frame& other) {
      return in_full || &other == own || other.module != frame->module || !other.function.empty() ||
             !other.file.empty();
    });
    add("native", *frame);
    if (named - frame > 2) {
      text += paint(Style::Faint, fmt::format("            and {} more without a name", named - frame - 1)) +
              "\n";
      frame = named;
    } else {
      ++frame;
    }
  }
  for (const Frame& frame : stack.python) add("python", frame);
  return text;
}

std::string stuck_call_text(const Timeline& timeline, bool in_full, const Paint& paint) {
  const auto stuck = std::ranges::find_if(timeline.entries, &Entry::stuck);
  const Stack* site =
      stuck != timeline.entries.end() ? call_site(timeline.snapshot(), stuck->operation.site) : nullptr;
  if (site == nullptr) return {};
  // A thread that is still inside the call has these frames already.
  const auto has_them = [&](const Thread& thread) {
    return !site->python.empty() && thread.stack.python == site->python;
  };
  if (std::ranges::any_of(timeline.snapshot().detail->threads, has_them)) return {};
  Stack stack = *site;
  if (!in_full && !stack.python.empty()) stack.native.clear();
  return fmt::format("  {} was {} from\n{}", entry_name(*stuck),
                     stuck->replayed() ? "captured or called" : "called",
                     frames_text(*timeline.snapshot().detail, stack, in_full, paint));
}

std::string other_threads_text(const Detail& detail, std::span<const Thread* const> threads) {
  std::map<std::pair<std::string, std::string>, size_t> groups;
  for (const Thread* thread : threads)
    ++groups[{(thread->child ? "child " : "") + printable(pool_name(*thread)), thread_text(detail, *thread)}];
  std::string text =
      fmt::format("  {} (--all-stacks prints every frame)\n", counted(threads.size(), "other thread"));
  for (const auto& [group, count] : groups)
    text += fmt::format("    {}{}: {}\n", count > 1 ? fmt::format("{} x ", count) : "", group.first,
                        group.second);
  return text;
}

std::string_view why_no_threads(const RankInfo& rank) {
  if (const std::string_view why = words_for(rank.snapshot->source).no_threads; !why.empty()) return why;
  if (rank.presence == Presence::Gone || rank.presence == Presence::Silent)
    return "the process had stopped before it could save them";
  return rank.snapshot->round != 0 ? "this dump has none" : "only a dump that is saved for a report has them";
}

}  // namespace

std::string rank_stacks_text(const Timeline& timeline, bool in_full, const Paint& paint) {
  const Snapshot& snapshot = timeline.snapshot();
  if (!snapshot.detail || snapshot.detail->threads.empty()) {
    return stuck_call_text(timeline, in_full, paint) +
           fmt::format("  no threads: {}\n", why_no_threads(timeline.rank));
  }
  const Detail& detail = *snapshot.detail;
  std::vector<const Thread*> shown = telling_threads(timeline.rank);
  std::ranges::copy(stuck_children(timeline.rank), std::back_inserter(shown));
  std::vector<const Thread*> others;
  for (const Thread& thread : detail.threads) {
    if (std::ranges::count(shown, &thread) == 0)
      (in_full || thread.drives ? shown : others).push_back(&thread);
  }
  std::string text;
  for (const Thread* thread : shown) {
    text += fmt::format("  {} {} ({}): {}\n",
                        thread->child                ? "child"
                        : thread->id == snapshot.pid ? "main thread"
                                                     : "thread",
                        thread->id, printable(thread->name), thread_text(detail, *thread));
    text += frames_text(detail, thread->stack, in_full, paint);
  }
  text += stuck_call_text(timeline, in_full, paint);
  return others.empty() ? text : text + other_threads_text(detail, others);
}

}  // namespace hangtrace::inspector::history
