// How a neighbour's death becomes an event. It takes no descriptor, which the job could close, and works
// across pid namespaces. Safe from any thread.
#pragma once

#include "dump/format/snapshot.h"
#include "dump/live/mailbox.h"

namespace hangtrace {

// The process counts as ended once the calling thread has.
void begin_life(live::Mailbox& own) noexcept;

// Returns when its owner has ended, after `patience`, or when `stop_waiting_for` is called.
void wait_for_end(live::Mailbox& other, Duration patience) noexcept;
void stop_waiting_for(live::Mailbox& other) noexcept;

// As waitpid will give it, of a process that is dying or not yet reaped. 0 if it cannot be had.
uint64_t read_wait_status(uint32_t pid, const live::Mailbox& other);

}  // namespace hangtrace
