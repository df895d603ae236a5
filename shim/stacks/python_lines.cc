#include "shim/stacks/python_lines.h"

#include <algorithm>

namespace hangtrace::python {
namespace {

// Six bits a byte, lowest first, with the sign in the lowest bit of all.
int64_t signed_varint(std::span<const uint8_t> bytes) {
  constexpr size_t kMaxBytes = 6;
  int64_t value = 0;
  for (size_t i = 0; i < std::min(bytes.size(), kMaxBytes); ++i) {
    value |= static_cast<int64_t>(bytes[i] & 0x3f) << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

// 3.10 has pairs of bytes: a length of bytecode, and the change of line at its start.
std::optional<int64_t> line_offset_in_pairs(std::span<const uint8_t> table, int64_t instruction) {
  constexpr int8_t kNoLine = -128;
  int64_t line = 0;
  int64_t end = 0;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    if (const auto change = static_cast<int8_t>(table[i + 1]); change != kNoLine) line += change;
    end += table[i];
    if (instruction * kInstructionSize < end) return line;
  }
  return std::nullopt;
}

// From 3.11 only an entry's first byte has its top bit set. It gives the entry's form and how many
// instructions it covers. Forms 10 to 12 advance by 0 to 2 lines, and 13 and 14 by the number that follows.
std::optional<int64_t> line_offset_in_entries(std::span<const uint8_t> table, int64_t instruction) {
  int64_t line = 0;
  int64_t end = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & 0x80) == 0) continue;
    const int form = (table[i] >> 3) & 0xf;
    if (form >= 10 && form <= 12) line += form - 10;
    if (form == 13 || form == 14) line += signed_varint(table.subspan(i + 1));
    end += (table[i] & 7) + 1;
    if (instruction < end) return line;
  }
  return std::nullopt;
}

}  // namespace hangtrace::python
