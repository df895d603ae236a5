// Tells a rank from the other processes that inherit a launcher's variables. For the job's own threads.
#pragma once

namespace hangtrace {

// Whether NCCL or PyTorch is loaded. An NCCL that is preloaded is in every shell too, and does not count.
bool has_loaded_a_framework() noexcept;

// Of a process that a launcher has numbered: whether it is a launcher itself, or a helper of the rank. Reads
// /proc.
bool is_launcher_or_helper();

}  // namespace hangtrace
