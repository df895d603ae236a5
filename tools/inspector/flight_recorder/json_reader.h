#pragma once

#include "tools/inspector/flight_recorder/document.h"

namespace hangtrace::flight_recorder {

// The result lives in `document`. Throws FormatError.
const Value& read_json(std::string_view bytes, Document& document);

}  // namespace hangtrace::flight_recorder
