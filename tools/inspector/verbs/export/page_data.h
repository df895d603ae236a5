// What the page's scripts draw. It is no interface: only the scripts of the same build read it.
#pragma once

#include <string>

#include "tools/inspector/verbs/export/timeline.h"

namespace hangtrace::inspector {

// JSON in ASCII with no "<", so that it cannot end the element that holds it.
std::string page_data(const Report& report, const Timeline& timeline);

}  // namespace hangtrace::inspector
