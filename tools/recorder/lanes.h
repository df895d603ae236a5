// Lines the ranks' operations up with each other, where rings have wrapped and dumps differ in age.
#pragma once

#include "tools/recorder/seating.h"

namespace hangtrace::recorder {

// Fills every seat's lanes, gives sends and receives their positions and finds the outdated ranks. An
// unfinished send or receive that cannot be paired keeps position 0.
void fill_lanes(Seating& seating);

}  // namespace hangtrace::recorder
