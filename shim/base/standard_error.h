// Whether descriptor 2 is still where the job's messages go. A job may close it, and the next file that it
// opens then gets that number.
#pragma once

namespace hangtrace {

// Takes what descriptor 2 is now for the job's standard error, unless the job was started without one.
void note_standard_error() noexcept;

// True if it is the noted file, or if the job has redirected it to something that looks like a log: a pipe, a
// terminal, a file opened for appending, or its standard output. Allocates nothing and takes no lock.
bool has_standard_error() noexcept;

}  // namespace hangtrace
