// What the benchmarks measure with.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>

namespace hangtrace::bench {

using Clock = std::chrono::steady_clock;

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Mean microseconds, and the standard error of their difference.
struct Comparison {
  double plain = 0;
  double traced = 0;
  double error = 0;

  [[nodiscard]] Comparison per(int count) const { return {plain / count, traced / count, error / count}; }
};

// Runs blocks of each in turn, so that drift in clocks and load falls on both alike.
template <class Plain, class Traced>
Comparison alternate(Plain plain, Traced traced, int block, double seconds) {
  const auto time = [&](auto& work) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < block; ++i) work();
    return microseconds_since(start) / block;
  };
  time(plain);
  time(traced);
  Comparison sums;
  int rounds = 0;
  for (const Clock::time_point start = Clock::now(); rounds < 2 || microseconds_since(start) < seconds * 1e6;
       ++rounds) {
    double without = rounds % 2 == 0 ? time(plain) : 0;
    const double with = time(traced);
    if (rounds % 2 != 0) without = time(plain);
    sums = {sums.plain + without, sums.traced + with, sums.error + (with - without) * (with - without)};
  }
  Comparison means = sums.per(rounds);
  means.error = std::sqrt((means.error - std::pow(means.traced - means.plain, 2)) / (rounds - 1));
  return means;
}

inline void report(const char* name, const Comparison& comparison) {
  fmt::print("{0}_plain {1}\n{0}_traced {2}\n{0}_error {3}\n", name, comparison.plain, comparison.traced,
             comparison.error);
}

inline double resident_mib() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / (1 << 20);
}

// The share of one core that the library's threads use from now on.
class WatchdogCpu {
 public:
  [[nodiscard]] double percent() const { return (used_ns() - used_) / 10 / microseconds_since(start_); }

 private:
  static double used_ns() {
    double total = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      double used = 0;
      std::ifstream(task.path() / "comm") >> name;
      std::ifstream(task.path() / "schedstat") >> used;
      if (name.starts_with("hangtrace-")) total += used;
    }
    return total;
  }

  Clock::time_point start_ = Clock::now();
  double used_ = used_ns();
};

}  // namespace hangtrace::bench
