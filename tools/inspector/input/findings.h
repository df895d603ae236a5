// How every verb that reads dumps begins: from PATH... and --job to a report on one job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/inspector/input/evidence.h"

namespace hangtrace::inspector {

struct Selection {
  std::vector<std::string> paths;
  std::optional<std::string> job;  // as choose_job() takes it; by default, the newest
  Premise premise;
};

// Throws Refusal if nothing can be read or no job is the chosen one.
class Findings {
 public:
  // The chosen job is judged with the detail of the ranks that bear on its verdict.
  explicit Findings(const Selection& selection);

  // These are valid until the next load_detail().
  [[nodiscard]] const Report& job() const { return jobs_[chosen_]; }
  [[nodiscard]] const std::vector<Report>& jobs() const noexcept { return jobs_; }  // oldest first

  // Loads the history, call sites and stacks of more of the chosen job's ranks, and judges it again.
  void load_detail(std::span<const Snapshot* const> snapshots);
  Evidence& evidence() noexcept { return evidence_; }

 private:
  Evidence evidence_;
  std::vector<Report> jobs_;
  size_t chosen_ = 0;
};

// Names the first few inputs that could not be read, on standard error.
void warn_of_skipped(const Evidence& evidence);

}  // namespace hangtrace::inspector
