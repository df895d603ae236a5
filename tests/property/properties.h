// What must hold of the analysis for every program.
#pragma once

#include <string>

#include "dump/analysis/report.h"
#include "tests/property/fault.h"

namespace hangtrace::model {

// Decides a trial completely.
struct Plan {
  Outline outline;
  uint64_t seed = 0;
};

struct Outcome {
  FaultKind fault = FaultKind::None;
  std::vector<Verdict> verdicts;  // that the analysis gave
  std::string violation;          // empty if the property holds; otherwise with the snapshots
};

// At any moment of a program without a fault, also if the job is killed then or snapshots are lost.
Outcome no_fault_no_alarm(const Plan& plan);

// Once everything has been stuck for the timeout, also if the job is killed afterwards.
Outcome one_fault_right_answer(const Plan& plan);

// A faulty job that is killed at any moment: no innocent rank is blamed, and one that has been stuck for a
// quarter of the timeout, and for longer than is usual, is not called healthy.
Outcome cut_off_right_or_unknown(const Plan& plan);

// With waits outside NCCL and a second thread: as the first two, but a rank that has nothing left to do may
// be named beside one that has stopped, if the report says that it is undecided.
Outcome outside_right_answer(const Plan& plan);

// With some ranks unheard no innocent rank is blamed, and a stuck rank is not called healthy.
Outcome withheld_right_or_unknown(const Plan& plan);

// From the lines in a log, all of them or some: the right verdict or `unknown`, and no innocent rank. A
// mismatch whose digests did not fit may instead be given as the wait that it led to.
Outcome logs_right_or_unknown(const Plan& plan);

}  // namespace hangtrace::model
