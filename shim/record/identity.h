// Who and where this process is.
// It runs once, on one of the job's threads, and reads /proc.
#pragma once

#include "dump/live/layout.h"
#include "dump/settings.h"
#include "shim/record/request.h"

namespace hangtrace {

// Fills all of a new header but its magic and instance.
void describe_process(live::Header& header, const Settings& settings);

// Before the first communicator. Readers may be at work meanwhile.
void describe_library(live::Header& header, const CallSource::Description& library);

// Records the variables that start with `prefix`, as they are now. Readers may be at work meanwhile.
void note_settings(live::Header& header, std::string_view prefix);

}  // namespace hangtrace
