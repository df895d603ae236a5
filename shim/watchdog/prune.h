// Keeps the default folder bounded. A folder that the user named is the user's to clear.
#pragma once

#include <string>

#include "dump/format/snapshot.h"

namespace hangtrace {

struct FolderBounds {
  uint64_t bytes = uint64_t{1} << 30;
  uint64_t files = 4096;
  Duration age = std::chrono::days(14);
  // A writer that cannot be checked counts as running until it has been silent this long.
  Duration doubt = std::chrono::hours(1);
};

// Removes whole jobs that have ended: those past the age, and then, if the folder is over a bound, clean ones
// before troubled ones and old before new until it is a quarter under. A running job stays, and so does the
// newest troubled one until it is past the age. Files that are not hangtrace's are neither counted nor
// touched.
//
// Blocks as long as the file system does. Returns at once if another process is pruning, or if
// the folder is not this user's alone.
void prune_folder(const std::string& path, const FolderBounds& bounds = {});

}  // namespace hangtrace
