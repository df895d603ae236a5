// Calls that wait for other ranks by spinning. No stack tells one from the next, so a wrapper announces each.
#pragma once

#include <optional>

#include "dump/format/call.h"

namespace hangtrace {

struct AnnouncedCall {
  Call library = Call::Unknown;
  int32_t peer = -1;  // as the launcher numbers it, if that is known
  uint64_t function = 0;
  uint64_t caller = 0;  // a return address
  uint32_t serial = 0;  // differs from one call to the next
};

// For as long as the calling thread is in the call. It takes no lock, and makes one system call per thread.
class Announcement {
 public:
  explicit Announcement(const AnnouncedCall& call) noexcept;
  Announcement(const Announcement&) = delete;
  Announcement& operator=(const Announcement&) = delete;
  ~Announcement();

 private:
  bool outermost_ = false;
};

// Safe from any thread. Of two threads whose ids are a multiple of 1024 apart, one may go unseen.
std::optional<AnnouncedCall> announced_call(uint32_t thread) noexcept;

}  // namespace hangtrace
