// The last page of a live file, through which the processes of a node work together. They may all write to
// it. The files of the first release have none.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include "dump/live/layout.h"

namespace hangtrace::live {

constexpr size_t kMailboxSize = 4096;

// Times are as in the Header, and 0 is never.
struct Mailbox {
  // From its owner.
  Word ready;     // `life` is locked
  Word exchange;  // equal for processes that meet in the same place
  Word birth;     // its start time in /proc, which tells it from others with its pid
  Word news;
  Word tried;
  Word arrived;
  Word saved_round;
  Word saved_call;  // 1 + Header::last_id when it took its stacks

  // From its spokesman.
  Word carried;
  Word heard;
  Word half_blind;
  Word round;
  Word alarm;
  Word abort;  // twice the time of the end, and 1 if that is certain
  Word lag;    // plus 1

  // From any neighbour.
  Word bell;
  Word died;
  Word wait_status;

  // A robust mutex, which its owner holds for life. The kernel marks it and wakes a waiter as the process
  // begins to die, before it frees the GPU's memory and before the launcher or NCCL's peers can know.
  alignas(64) pthread_mutex_t life;

  // The kernel's part of `life`, which is a futex.
  [[nodiscard]] std::atomic_ref<uint32_t> futex() noexcept {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(&life));
  }
  [[nodiscard]] bool has_ended() noexcept { return (futex().load() & FUTEX_OWNER_DIED) != 0; }
};

inline Mailbox& mailbox_of(const View& view) noexcept {
  return *reinterpret_cast<Mailbox*>(reinterpret_cast<char*>(&view.header()) +
                                     View::size(view.header().entries));
}

}  // namespace hangtrace::live
