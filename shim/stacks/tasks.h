// What the kernel says about this process's threads. Nothing here disturbs them, and any of them may be gone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace {

struct TaskStatus {
  std::string name;
  char state = 0;
};

// Where a thread that is off the CPU left user space.
struct RestingPlace {
  int64_t system_call = -1;  // -1 in a page fault or a stop
  uint64_t sp = 0;
  uint64_t pc = 0;

  friend bool operator==(const RestingPlace&, const RestingPlace&) = default;
};

std::vector<uint32_t> list_tasks();
std::vector<uint32_t> list_processes();
std::optional<TaskStatus> read_task_status(uint32_t id);
// The scheduler's own count, in nanoseconds, so it changes whenever the thread runs at all.
std::optional<Duration> read_cpu_time(uint32_t id) noexcept;
// From files and pipes; 0 where the kernel does not count.
uint64_t count_bytes_read(uint32_t id);
// Empty for a thread that is running.
std::optional<RestingPlace> read_resting_place(uint32_t id);
std::string system_call_name(int64_t number);

}  // namespace hangtrace
