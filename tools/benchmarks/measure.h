// What the benchmarks measure with.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace hangtrace::bench {

using Clock = std::chrono::steady_clock;

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Prints a line of "name number...", at once.
inline void report(std::string_view name, const std::vector<double>& numbers) {
  fmt::print("{} {}\n", name, fmt::join(numbers, " "));
  std::fflush(stdout);
}

// Threads that start afterwards inherit this, so it comes after the libraries have started theirs.
inline void stay_on_this_core() {
  cpu_set_t cores{};
  CPU_SET(sched_getcpu(), &cores);
  if (sched_setaffinity(0, sizeof cores, &cores) != 0) std::perror("cannot pin the benchmark to a core");
}

struct Side {
  std::string name;
  std::function<void()> work;
};

struct Block {
  int lead_in = 0;  // untimed runs, which use up the kernel marks saved while other sides ran
  int runs = 1;
  int operations_per_run = 1;
};

// Times one block of each side per round, in shuffled order, so that drift and periodic load fall on all
// alike. Reports each side's microseconds per operation, round by round.
inline void alternate(const std::vector<Side>& sides, Block block, double seconds) {
  const auto time = [&](const Side& side) {
    for (int i = 0; i < block.lead_in; ++i) side.work();
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < block.runs; ++i) side.work();
    return microseconds_since(start) / block.runs / block.operations_per_run;
  };
  for (const Side& side : sides) time(side);
  std::vector<std::vector<double>> times(sides.size());
  std::vector<size_t> order(sides.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());
  for (const Clock::time_point start = Clock::now();
       times[0].size() < 2 || microseconds_since(start) < seconds * 1e6;) {
    std::ranges::shuffle(order, random);
    for (const size_t side : order) times[side].push_back(time(sides[side]));
  }
  for (size_t side = 0; side < sides.size(); ++side) report(sides[side].name, times[side]);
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
  using ByThread = std::map<std::string, double>;

  // By the end of each thread's name, and as "all".
  [[nodiscard]] ByThread percents() const {
    ByThread percents = used_ns();
    for (auto& [thread, share] : percents)
      share = (share - (used_.contains(thread) ? used_.at(thread) : 0)) / 10 / microseconds_since(start_);
    return percents;
  }

 private:
  static ByThread used_ns() {
    constexpr std::string_view kPrefix = "hangtrace-";
    ByThread threads{{"all", 0}};
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      double used = 0;
      std::ifstream(task.path() / "comm") >> name;
      std::ifstream(task.path() / "schedstat") >> used;
      if (!name.starts_with(kPrefix)) continue;
      threads[name.substr(kPrefix.size())] += used;
      threads["all"] += used;
    }
    return threads;
  }

  Clock::time_point start_ = Clock::now();
  ByThread used_ = used_ns();
};

}  // namespace hangtrace::bench
