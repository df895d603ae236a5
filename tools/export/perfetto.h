// The job as Trace Event JSON, which Perfetto and chrome://tracing open.
#pragma once

#include "tools/cli/findings.h"

namespace hangtrace::cli {

void export_perfetto(Findings& findings, const std::string& out);

}  // namespace hangtrace::cli
