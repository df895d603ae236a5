// The right answer, from the planted fault and the model's own state.
#pragma once

#include <set>

#include "dump/analysis/report.h"
#include "tests/property/world.h"

namespace hangtrace::model {

// The two sets differ only for a deadlock in which a rank waits in several calls. No snapshot shows which of
// them its host or another stream waits for, so the cycle is known only that closely.
struct Answer {
  Verdict verdict = Verdict::Healthy;
  std::set<int> must_blame;
  std::set<int> may_blame;
  bool may_be_unknown = false;
};

// For the time after everything that can happen has happened.
Answer right_answer(const World& world);

}  // namespace hangtrace::model
