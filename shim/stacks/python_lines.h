// CPython's line tables. Any bytes are safe.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace hangtrace::python {

constexpr int64_t kInstructionSize = 2;

// How many lines after its function's first an instruction is: in 3.10, and from 3.11.
std::optional<int64_t> line_offset_in_pairs(std::span<const uint8_t> table, int64_t instruction);
std::optional<int64_t> line_offset_in_entries(std::span<const uint8_t> table, int64_t instruction);

}  // namespace hangtrace::python
