// The job as one web page that needs no other file and no network. Its sources are in page/.
#pragma once

#include "tools/cli/findings.h"

namespace hangtrace::cli {

void export_html(Findings& findings, const std::string& out);

}  // namespace hangtrace::cli
