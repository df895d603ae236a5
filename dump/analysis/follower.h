// Follows some waits to their ends, which gives the part of a report that the wait graph decides.
#pragma once

#include <functional>

#include "dump/analysis/ends.h"

namespace hangtrace {

class Follower {
 public:
  using Roots = std::vector<uint32_t>;  // launches

  // `patience` stands in for the timeout if it is shorter.
  explicit Follower(const Job& job, Duration patience = Duration::max())
      : job_(job), launches_(job, patience) {}

  // The waiting launches that `is_root` picks, by rank. Those with detail come first, to serve as examples.
  Roots find_roots(const std::function<bool(const Launch&)>& is_root);
  // Reports the gravest of the endings that `counts` allows, by default of all.
  std::optional<Report> follow(const Roots& roots, bool (*counts)(const Ending&) = nullptr);
  // Ranks that began to wait later belong in the report, unless they wait for something else.
  void widen(Report& report, const Roots& roots);

  [[nodiscard]] Launches& launches() noexcept { return launches_; }

 private:
  bool is_bygone(const Launch& launch);

  const Job& job_;
  Launches launches_;
};

void sort_by_label(std::vector<Culprit>& culprits);
void take_waits(Report& report, Report from);

}  // namespace hangtrace
