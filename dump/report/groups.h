// What a communicator is called.
#pragma once

#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

// `group "mesh_shards"`, or `communicator 31de` if it has no name.
std::string group_name(const Membership& member);

// With its members: "(ranks 1, 3)" or "(ranks 0, 8, ..., 56)". If it is the whole job, or some are not heard,
// it is their number. It takes a pass over the job.
std::string group_text(const Report& report, const Membership& member);

}  // namespace hangtrace
