#include "dump/log/lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/analysis/history.h"
#include "dump/format/summary.h"
#include "dump/log/excerpt.h"
#include "dump/report/places.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

constexpr size_t kHostKept = 64;
constexpr size_t kFrameNameKept = 40;  // of a file or a function

std::string short_file(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return printable(path.substr(path.size() - std::min(path.size(), kFrameNameKept)));
}

// A copy whose only call site is that of `wait`, cut down to the frame that a report shows.
Snapshot with_one_site(const Snapshot& whole, const Operation* wait) {
  Snapshot snapshot = whole;
  if (!whole.detail) return snapshot;
  snapshot.detail = std::make_shared<Detail>(Detail{.history = whole.detail->history});
  const Stack* stack = wait != nullptr ? call_site(whole, wait->site) : nullptr;
  const Frame* frame = stack != nullptr ? users_frame(*whole.detail, *stack) : nullptr;
  if (frame == nullptr) return snapshot;

  constexpr std::string_view kIn = " in ";
  const std::string named = frame_text({}, {.function = frame->function});
  Frame kept{.offset = frame->offset, .file = short_file(frame->file), .line = frame->line};
  if (const size_t in = named.find(kIn); in != std::string::npos)
    kept.function = printable(named.substr(in + kIn.size(), kFrameNameKept));
  if (frame->module != 0) {
    kept.module = 1;
    snapshot.detail->modules = {{short_file(whole.detail->modules[frame->module - 1].path)}};
  }
  Site& site = snapshot.detail->sites.emplace_back(Site{wait->site});
  (stack->python.empty() ? site.stack.native : site.stack.python).push_back(std::move(kept));
  return snapshot;
}

std::string line(std::string_view kind, const Snapshot& snapshot, const Operation* wait,
                 std::string_view words) {
  const Membership* largest = snapshot.anchor();
  const bool several = std::ranges::any_of(snapshot.memberships, [&](const Membership& member) {
    return member.device >= 0 && largest->device >= 0 && member.device != largest->device;
  });
  // As the analysis numbers them, where this process can tell.
  int32_t rank = several ? -1 : snapshot.launcher_rank;
  const int32_t device = wait != nullptr ? snapshot.membership_of(*wait).device : -1;
  for (const Membership& member : snapshot.memberships) {
    if (rank < 0 && member.id == largest->id && (device < 0 || member.device == device)) rank = member.rank;
  }
  if (rank < 0 && largest != nullptr) rank = largest->rank;
  const std::string text =
      fmt::format("{}{}rank {} {} {} ", kLineOpening, kind, rank, process_text(snapshot), words);
  return text + excerpt_code(snapshot, wait, kMaxLineSize * (several ? 2 : 1) - text.size() - 1) + '\n';
}

}  // namespace

std::string process_text(const Snapshot& snapshot) {
  return fmt::format("({}, pid {})", printable(snapshot.host.substr(0, kHostKept)), snapshot.pid);
}

std::string stuck_line(const Snapshot& snapshot, const Operation& wait, bool busy) {
  Snapshot said = with_one_site(snapshot, &wait);
  const Operation* own = &said.pending[static_cast<size_t>(&wait - snapshot.pending.data())];
  if (busy) {
    forget_positions(said, own);
    own = &*std::ranges::max_element(said.pending, {}, &Operation::waited);
  }
  const RankOperation at{{.snapshot = &snapshot}, wait};
  const Membership& member = membership_of(at);
  const std::string state = wait.gpu == GpuState::Queued      ? "not reached by its " + device_word(snapshot)
                            : wait.host == HostState::Entered ? "inside NCCL"
                                                              : "reached by its " + device_word(snapshot);
  const std::string site = site_text(said, wait.site);
  const std::string where = wait.is_outside()
                                ? ""
                                : fmt::format(", communicator {} (its rank {} of {}), {}",
                                              short_id(member.id), member.rank, member.size, state);
  return line(kStuck, said, own,
              fmt::format("has waited {} in {}{}{}", duration_text(wait.waited), operation_name(wait), where,
                          site.empty() ? "" : ", called at " + site));
}

std::string idle_line(const Snapshot& snapshot, Duration idle_for) {
  return line(kIdle, with_one_site(snapshot, nullptr), nullptr,
              fmt::format("has made no NCCL call for {}", duration_text(idle_for)));
}

std::string resumed_line(const Snapshot& snapshot) {
  Snapshot said = snapshot;
  said.detail.reset();
  forget_positions(said);
  // A communicator that is left out is as unknown as one that is uncounted.
  const Membership* largest = snapshot.anchor();
  std::erase_if(said.memberships, [&](const Membership& member) { return member.id != largest->id; });
  return line(kResumed, said, nullptr, "has moved on");
}

}  // namespace hangtrace
