// Writes plain data as a pickle of protocol 2.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "tools/inspector/flight_recorder/opcodes.h"

namespace hangtrace::flight_recorder {

// Between the opening and the closing of a map, keys and values alternate.
class PickleWriter {
 public:
  PickleWriter& none() { return put(Opcode::None); }
  PickleWriter& boolean(bool value) { return put(value ? Opcode::True : Opcode::False); }
  PickleWriter& integer(int64_t value);
  PickleWriter& real(double value);
  // Python refuses text that is not UTF-8, so it is made printable.
  PickleWriter& text(std::string_view value);
  // Makes a tuple of the last two values.
  PickleWriter& pair() { return put(Opcode::Tuple2); }
  PickleWriter& open_list() { return put(Opcode::EmptyList).put(Opcode::Mark); }
  PickleWriter& close_list() { return put(Opcode::Appends); }
  PickleWriter& open_map() { return put(Opcode::EmptyDict).put(Opcode::Mark); }
  PickleWriter& close_map() { return put(Opcode::SetItems); }

  std::string finish() &&;

 private:
  PickleWriter& put(Opcode opcode, uint64_t operand = 0, size_t size = 0);

  std::string bytes_{static_cast<char>(Opcode::Protocol), 2};
  std::unordered_map<std::string, uint32_t> memo_;
};

}  // namespace hangtrace::flight_recorder
