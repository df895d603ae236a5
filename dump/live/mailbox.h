// The page after the records of a live file, through which the processes of a node work together. They may
// all write to it. The files of the first release have none.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include "dump/format/snapshot.h"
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
  Word kept;      // how often it has taken its stacks outside a round
  Word answered;  // the last request of `hangtrace dump` that it took them for

  // From its spokesman.
  Word carried;
  Word heard;
  Word half_blind;
  Word round;
  Word alarm;
  Word abort;   // twice the time of the end, and 1 if that is certain
  Word blamed;  // it is being ended as a culprit
  Word lag;     // plus 1
  Word asked;

  // From any neighbour.
  Word bell;
  Word died;
  Word wait_status;
  Word out_of_memory;

  // What its owner remembers for longer than the ring does.
  struct {
    Word origin;
    Word longest;
  } usual_waits[64];
  struct {
    Word call;
    Word position;
    Word waited;
  } given_up;

  // Where its owner's cgroup counts the kills for want of memory, and the last count that it read.
  struct {
    Word inode;  // set last
    Word count;
    char path[1024];
  } oom_kills;

  // The threads that drive the job, as its owner last saw them.
  struct Driver {
    struct Fields {
      uint32_t thread;
      uint32_t free;
      int32_t peer;
      uint32_t waits_in;  // a Call
      uint64_t origin;
      uint64_t began;
      uint64_t ended;

      friend bool operator==(const Fields&, const Fields&) = default;
    };
    Word serial;  // even unless the fields are being written
    Fields fields;
  } drivers[8];
  Word drivers_seen;     // when
  Word outside_changes;  // how often one of their waits has begun or ended

  // A robust mutex, which its owner holds for life. The kernel marks it and wakes a waiter as the process
  // begins to die, before it frees the GPU's memory and before the launcher or NCCL's peers can know.
  alignas(64) pthread_mutex_t life;

  // The kernel's part of `life`, which is a futex.
  [[nodiscard]] std::atomic_ref<uint32_t> futex() noexcept {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(&life));
  }
  [[nodiscard]] bool has_ended() noexcept { return (futex().load() & FUTEX_OWNER_DIED) != 0; }
};

static_assert(sizeof(Mailbox) <= kMailboxSize);

// For its owner. A full table loses its shortest.
void note_usual_wait(Mailbox& mailbox, uint64_t origin, Duration waited) noexcept;

// Adds what only the mailbox knows. `snapshot.gone` must be set.
void read_mailbox(const Mailbox& mailbox, Snapshot& snapshot);

inline Mailbox& mailbox_of(const View& view) noexcept {
  return *reinterpret_cast<Mailbox*>(reinterpret_cast<char*>(&view.header()) +
                                     View::size(view.header().entries));
}

}  // namespace hangtrace::live
