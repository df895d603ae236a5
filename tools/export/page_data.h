// What the page's scripts draw. It is no interface: only the scripts of the same build read it.
#pragma once

#include <string>

#include "tools/export/timeline.h"

namespace hangtrace::cli {

// JSON in ASCII with no "<", so that it cannot end the element that holds it.
std::string page_data(const Report& report, const Timeline& timeline);

}  // namespace hangtrace::cli
