#include "shim/stacks/announced_calls.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "dump/live/layout.h"

namespace hangtrace {
namespace {

struct alignas(64) AnnouncementSlot {
  live::Word owner;  // the thread's id and the call's serial, or 0
  AnnouncedCall call;
};

constinit AnnouncementSlot announcements[1024]{};

struct Announcer {
  uint32_t id;
  uint32_t calls;
  bool inside;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Announcer announcer{};

AnnouncementSlot& slot_of(uint32_t thread) noexcept {
  return announcements[thread % std::size(announcements)];
}

}  // namespace

Announcement::Announcement(const AnnouncedCall& call) noexcept : outermost_(!announcer.inside) {
  if (!outermost_) return;
  if (announcer.id == 0) announcer.id = static_cast<uint32_t>(syscall(SYS_gettid));
  announcer.inside = true;
  AnnouncementSlot& slot = slot_of(announcer.id);
  slot.owner.set(0);
  live::poke(slot.call, call);
  slot.owner.set(uint64_t{announcer.id} << 32 | ++announcer.calls);
}

Announcement::~Announcement() {
  if (!outermost_) return;
  announcer.inside = false;
  slot_of(announcer.id).owner.set(0);
}

std::optional<AnnouncedCall> announced_call(uint32_t thread) noexcept {
  const AnnouncementSlot& slot = slot_of(thread);
  const uint64_t owner = slot.owner.get();
  AnnouncedCall call = live::peek(slot.call);
  if (owner >> 32 != thread || slot.owner.get() != owner) return std::nullopt;
  call.serial = static_cast<uint32_t>(owner);
  return call;
}

}  // namespace hangtrace
