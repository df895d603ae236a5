// Reads a pickle as data. Nothing in one is ever looked up, imported or called.
#pragma once

#include "tools/inspector/flight_recorder/document.h"

namespace hangtrace::flight_recorder {

// Whether the bytes begin as a pickle of protocol 2 to 5 does.
bool is_pickle(std::string_view start) noexcept;

// The result lives in `document` and points into `bytes`. Tuples become lists. Throws FormatError, also at
// any opcode that opcodes.h lacks.
const Value& read_pickle(std::string_view bytes, Document& document);

}  // namespace hangtrace::flight_recorder
