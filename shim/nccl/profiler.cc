#include "shim/nccl/profiler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <bit>

#include "shim/base/keep_errno.h"
#include "shim/base/output.h"
#include "shim/base/standard_error.h"
#include "shim/nccl/source.h"
#include "shim/record/links.h"
#include "shim/runtime/runtime.h"

namespace hangtrace::nccl {
namespace {

// A handle is a ticket and one of these. Those of tasks may come from another process.
enum HandleKind : uint64_t {
  PairedTask = 1,
  OperationHandle = 2,
  StepHandle = 3,
  KindBits = 3,
  GroupHandle = 4
};

live::LinkRecord* link_of(void* handle, HandleKind kind) noexcept {
  const auto bits = std::bit_cast<uint64_t>(handle);
  const Links* links = (bits & KindBits) == kind ? traced_links() : nullptr;
  return links != nullptr ? links->record(bits) : nullptr;
}

// Only the link's own thread writes it.
void count(live::Word& word, uint64_t amount = 1) noexcept { word.set(word.get() + amount); }

Links::Ticket begin_operation(live::Context context, const ProfilerEvent& event) noexcept {
  Links* links = traced_links();
  if (links == nullptr) return 0;
  const Links::Ticket ticket =
      links->find({context.hash(), event.rank, event.peer, event.channel, event.sends != 0,
                   std::bit_cast<uint64_t>(event.parent) == PairedTask});
  live::LinkRecord* link = links->record(ticket);
  if (link == nullptr) return 0;
  if (link->thread.get() == 0) link->thread.set(syscall(SYS_gettid));
  count(link->expected, event.steps);
  return ticket;
}

int open_context(void** context, int* mask, const char* /*name*/, uint64_t hash, int nodes, int size,
                 int rank, void* /*log*/) noexcept {
  const live::Context own(hash, rank);
  *context = std::bit_cast<void*>(own.bits());
  Links* links = traced_links();
  if (links == nullptr) return kSuccess;
  links->note(Counting::On);
  links->open(own, size, nodes == 1);
  // The mask is the process's, so a job on one node pays for no event.
  if (nodes > 1) std::atomic_ref(*mask).fetch_or(ProfilerEvent::ProxyOperation | ProfilerEvent::ProxyStep);
  return kSuccess;
}

int start_event(void* context, void** handle, const ProfilerEvent* event) noexcept {
  uint64_t bits = 0;
  if (event->type == ProfilerEvent::ProxyStep) {
    bits = std::bit_cast<uint64_t>(event->parent) | StepHandle;
  } else if (event->type == ProfilerEvent::ProxyOperation) {
    bits = begin_operation(live::Context(std::bit_cast<uint64_t>(context)), *event) | OperationHandle;
  } else if (event->type == ProfilerEvent::Paired) {
    bits = PairedTask;
  } else if (event->type == ProfilerEvent::Group) {
    // NCCL 2.27 tells of no task in a group that has no handle.
    bits = GroupHandle;
  }
  *handle = std::bit_cast<void*>(bits);
  return kSuccess;
}

int change_state(void* handle, StepState state, void* /*arguments*/) noexcept {
  // The operations of other transports neither get here nor are ever stopped.
  live::LinkRecord* link = link_of(handle, state == StepState::InProgress ? OperationHandle : StepHandle);
  if (link == nullptr) return kSuccess;
  if (state == StepState::InProgress) count(link->open);
  if (state == StepState::RecvWait) count(link->posted);
  if (state == StepState::RecvFlushWait) count(link->moved);
  // It repeats for as long as the network declines the step.
  if (state == StepState::SendPeerWait) link->moved.set(link->passed.get() + 1);
  if (state == StepState::SendWait) count(link->passed);
  return kSuccess;
}

int stop_event(void* handle) noexcept {
  if (live::LinkRecord* link = link_of(handle, StepHandle); link != nullptr && link->identity.sends == 0)
    count(link->passed);
  if (live::LinkRecord* link = link_of(handle, OperationHandle)) link->open.set(link->open.get() - 1);
  return kSuccess;
}

int close_context(void* context) noexcept {
  if (Links* links = traced_links()) links->close(live::Context(std::bit_cast<uint64_t>(context)));
  return kSuccess;
}

int warn_of_static_copy(void** context, int* /*mask*/, const char* /*name*/, uint64_t /*hash*/, int /*nodes*/,
                        int /*size*/, int /*rank*/, void* /*log*/) noexcept {
  static std::atomic<bool> warned{false};
  *context = nullptr;
  if (warned.exchange(true)) return kSuccess;
  const KeepErrno keep;
  note_standard_error();
  warn("this program has NCCL linked in statically; that copy's communicators are not traced");
  return kSuccess;
}

}  // namespace

constexpr Profiler kLinkCounter{"hangtrace", open_context, start_event,
                                stop_event,  change_state, close_context};
constexpr Profiler kLookout{"hangtrace", warn_of_static_copy, start_event,
                            stop_event,  change_state,        close_context};

}  // namespace hangtrace::nccl
