// One rank's communicators, history and stacks.
#pragma once

#include "tools/inspector/history/timeline.h"
#include "tools/inspector/input/findings.h"
#include "tools/inspector/terminal/terminal.h"

namespace hangtrace::inspector::history {

struct ShowOptions {
  Selection selection;
  std::optional<int32_t> rank;
  std::optional<std::string> communicator;
  std::optional<size_t> last;
  bool latest = false;
  bool all_stacks = false;
  bool json = false;
};

// Prints to standard output. Throws Refusal if there is no such rank or communicator.
void show(const ShowOptions& options);

// How far a rank has come on one communicator.
struct Standing {
  uint32_t communicator = 0;
  const Membership* member = nullptr;
  uint64_t called = 0;               // collectives
  std::optional<uint64_t> finished;  // unless there are no marks
  uint64_t sends = 0;
  uint64_t receives = 0;
};

struct RankView {
  const ShowOptions& options;
  const Job& job;
  const Report& report;
  Timeline timeline;
  std::string_view reason;  // why this rank; empty if it was asked for
  std::vector<Standing> standings;
  Duration newer_by{};       // how much later the process's newest dump is
  uint64_t calls_since = 0;  // and how many more calls it counts
};

std::string_view name(MemberState state);

std::string show_text(const RankView& view, const Paint& paint);
std::string show_json(const RankView& view);

}  // namespace hangtrace::inspector::history
