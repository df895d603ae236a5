// What the shim would have recorded of one rank of the model.
#pragma once

#include "tests/property/world.h"

namespace hangtrace::model {

// A full snapshot without sightings. It has no memberships before the rank's first call.
Snapshot record(const World& world, int rank, Duration now);

}  // namespace hangtrace::model
