// What the fuzz targets share.
#pragma once

#include <string_view>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace::fuzz {

// Each target defines this. It may throw FormatError, and nothing else.
void consume(std::string_view input);

// Whatever a reader accepts, the analysis and every form of report have to take.
void judge(const std::vector<Snapshot>& snapshots);

// The parts between the lines "----".
std::vector<std::string_view> split(std::string_view input);

}  // namespace hangtrace::fuzz
