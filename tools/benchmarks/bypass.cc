// Preloaded before the library, this sends a framework's calls either through it or straight to NCCL, so
// that both can be timed in one process. Either way they pay for the same extra jump and stopwatch.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string>

#include "shim/nccl/table.h"

namespace hangtrace::bench {
namespace {

using nccl::UniqueId;

std::atomic<bool> traced{true};
std::atomic<int64_t> nanoseconds_inside{0};

class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (--depth_ == 0) nanoseconds_inside += std::chrono::nanoseconds(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static inline thread_local int depth_ = 0;  // NCCL calls its own exports
  Clock::time_point start_ = depth_++ == 0 ? Clock::now() : Clock::time_point{};
};

std::array<void*, 2> find_both(const std::string& name) {
  return {dlsym(dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD), ("p" + name).c_str()),
          dlsym(RTLD_NEXT, name.c_str())};
}

}  // namespace

extern "C" void bypass_set_traced(bool value) { traced = value; }

// The time that all threads have spent in NCCL's calls since it was last taken.
extern "C" int64_t bypass_take_nanoseconds() { return nanoseconds_inside.exchange(0); }

#define HANGTRACE_FORWARD(name, parameters, arguments, request)         \
  extern "C" int name parameters {                                      \
    static const std::array<void*, 2> targets = find_both(#name);       \
    const Stopwatch stopwatch;                                          \
    return reinterpret_cast<int(*) parameters>(targets[traced ? 1 : 0]) \
        arguments; /* NOLINT(*-parentheses) */                          \
  }
HANGTRACE_CALLS(HANGTRACE_FORWARD)

}  // namespace hangtrace::bench
