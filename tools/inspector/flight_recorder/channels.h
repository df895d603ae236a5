// Lines the ranks' operations up with each other, where rings have wrapped and dumps differ in age.
#pragma once

#include "tools/inspector/flight_recorder/groups.h"

namespace hangtrace::flight_recorder {

// Fills every member's channels, gives sends and receives their positions and finds the outdated ranks. An
// unfinished send or receive that cannot be paired keeps position 0.
void fill_channels(Groups& groups);

}  // namespace hangtrace::flight_recorder
