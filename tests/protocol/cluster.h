// Runs the real protocol in every process of a simulated job, on virtual time.
#pragma once

#include "dump/analysis/report.h"
#include "tests/protocol/scenario.h"

namespace hangtrace::simulation {

// Times count from the start of the job.
struct Finding {
  Time at{};
  Verdict verdict = Verdict::Healthy;  // of a recovery too
  std::vector<int> culprits;
  bool undecided = false;
  std::vector<int> heard;
};

struct Outcome {
  std::vector<Finding> reports;  // and recoveries
  Finding afterwards;            // from what is in the exchange, as on a login node
  Time stalled{};                // when the first rank began to wait for the fault
  struct Abort {
    Time at{};
    Duration still_for{};  // the job had been
  };
  std::optional<Abort> first_abort;
  bool notice_came_first = false;  // before the report that it tells of
  int aborted = 0;                 // ranks
  int survivors = 0;
  std::vector<Time> ended;  // by rank
  std::string trace;
};

Outcome run(const Scenario& scenario, bool traced);

}  // namespace hangtrace::simulation
