// A snapshot as a word of text, "[ht1:...]", that survives a trip through a log. docs/logs.md describes it.
#pragma once

#include <string>
#include <string_view>

#include "dump/format/snapshot.h"

namespace hangtrace {

constexpr std::string_view kCodeOpening = "[ht";  // a version and a colon follow
constexpr char kCodeClosing = ']';
constexpr size_t kMaxCodeSize = 4096;

// Durations are cut to milliseconds. The size is the caller's concern: see excerpt.h.
std::string to_code(const Snapshot& snapshot);

// The outer layer alone: the brackets, the digits and the checksum.
std::string wrap_code(const std::string& bytes);

bool is_known_version(std::string_view code) noexcept;
// Takes a code with its brackets. Throws FormatError.
Snapshot from_code(std::string_view code);

}  // namespace hangtrace
