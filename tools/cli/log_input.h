// Reads a job's log from a file or a pipe.
#pragma once

#include <string>

#include "dump/report/log_scanner.h"

namespace hangtrace::cli {

constexpr std::string_view kStandardInput = "-";

// Whether the path can be read only once, and so is taken for a log unseen.
bool is_stream(const std::string& path);

// The log may be compressed with gzip. Throws FormatError, with the reason, unless it has a readable line.
Log read_log(const std::string& path);

// How many lines were skipped, and why; empty if none were.
std::string skipped_lines(const Log& log);

}  // namespace hangtrace::cli
