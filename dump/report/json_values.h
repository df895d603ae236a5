// What all JSON output has in common.
#pragma once

#include <nlohmann/json.hpp>

#include "dump/format/snapshot.h"

namespace hangtrace {

using Json = nlohmann::ordered_json;

// One line of ASCII. Names from dumps need not be valid UTF-8.
std::string json_line(const Json& json);

Json text_or_null(std::string_view text);

Json operation_json(const Snapshot& snapshot, const Operation& operation);

// Null for none.
Json exception_json(const Exception* exception);
Json variables_json(std::span<const Variable> variables);

}  // namespace hangtrace
