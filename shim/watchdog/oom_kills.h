// Whether a process was killed for want of memory. The kernel says so only by a count for each cgroup.
#pragma once

#include "dump/live/mailbox.h"

namespace hangtrace {

// For a process's own mailbox, now and then.
void note_oom_kills(live::Mailbox& own);
// For that of a neighbour that has just been killed, whose cgroup may be another.
OutOfMemory compare_oom_kills(const live::Mailbox& other);

}  // namespace hangtrace
