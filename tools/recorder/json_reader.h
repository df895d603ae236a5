#pragma once

#include "tools/recorder/document.h"

namespace hangtrace::recorder {

// The result lives in `document`. Throws FormatError.
const Value& read_json(std::string_view bytes, Document& document);

}  // namespace hangtrace::recorder
