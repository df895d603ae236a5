// The clock of all times in the live file, and of every deadline.
#pragma once

#include <chrono>
#include <cstdint>

namespace hangtrace {

using Clock = std::chrono::steady_clock;

inline std::chrono::nanoseconds time_now() noexcept { return Clock::now().time_since_epoch(); }
inline uint64_t now_ns() noexcept { return static_cast<uint64_t>(time_now().count()); }

}  // namespace hangtrace
