// A C++ extension that unwinds stacks, which crashes if another unwinder has taken over _Unwind_*.
#include <pthread.h>

#include <stdexcept>

namespace {

struct Counted {
  int& destroyed;
  ~Counted() { ++destroyed; }
};

void* exit_early(void* destroyed) {
  const Counted counted{*static_cast<int*>(destroyed)};
  pthread_exit(nullptr);
}

}  // namespace

// Returns how many destructors the unwinding ran.
extern "C" int unwind_twice() {
  int destroyed = 0;
  try {
    const Counted counted{destroyed};
    throw std::runtime_error("caught below");
  } catch (const std::runtime_error&) {
    pthread_t thread{};
    if (pthread_create(&thread, nullptr, exit_early, &destroyed) == 0) pthread_join(thread, nullptr);
  }
  return destroyed;
}
