// The formats that `hangtrace export` writes. Each writes the chosen job through output.h, and throws Refusal
// if it cannot. Adding one is a function here and a row in command.cc.
#pragma once

#include "tools/inspector/input/findings.h"

namespace hangtrace::inspector {

// One web page that needs no other file and no network. Its sources are in page/.
void export_html(Findings& findings, const std::string& out);

// Trace Event JSON, which Perfetto and chrome://tracing open.
void export_perfetto(Findings& findings, const std::string& out);

// A folder with a pickle for each rank, which PyTorch's torchfrtrace reads.
void export_flight_recorder(Findings& findings, const std::string& out);

}  // namespace hangtrace::inspector
