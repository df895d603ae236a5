#include "tools/inspector/flight_recorder/pickle_writer.h"

#include <bit>

#include "dump/report/words.h"

namespace hangtrace::flight_recorder {

PickleWriter& PickleWriter::put(Opcode opcode, uint64_t operand, size_t size) {
  bytes_ += static_cast<char>(opcode);
  for (size_t i = 0; i < size; ++i) bytes_ += static_cast<char>(operand >> (8 * i));
  return *this;
}

PickleWriter& PickleWriter::integer(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  if (bits <= UINT8_MAX) return put(Opcode::Int1, bits, 1);
  if (value == static_cast<int32_t>(value)) return put(Opcode::Int4, bits, 4);
  put(Opcode::Long1, sizeof value, 1);
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

PickleWriter& PickleWriter::real(double value) {
  return put(Opcode::Float, __builtin_bswap64(std::bit_cast<uint64_t>(value)), 8);
}

PickleWriter& PickleWriter::text(std::string_view value) {
  const auto [known, added] = memo_.try_emplace(std::string(value), memo_.size());
  const uint32_t index = known->second;
  if (!added) return index <= UINT8_MAX ? put(Opcode::Get1, index, 1) : put(Opcode::Get4, index, 4);
  const std::string clean = printable(value);
  put(Opcode::Text4, clean.size(), 4);
  bytes_ += clean;
  return put(Opcode::Put4, index, 4);
}

std::string PickleWriter::finish() && { return std::move(put(Opcode::Stop).bytes_); }

}  // namespace hangtrace::flight_recorder
