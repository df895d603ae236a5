// What has to hold of every run.
#pragma once

#include "tests/protocol/cluster.h"

namespace hangtrace::simulation {

// Empty if all is well.
std::string first_violation(const Scenario& scenario, const Outcome& outcome);

}  // namespace hangtrace::simulation
