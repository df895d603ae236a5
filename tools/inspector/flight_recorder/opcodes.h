// The opcodes of Python's binary pickles that build plain data.
#pragma once

#include <cstdint>

namespace hangtrace::flight_recorder {

enum class Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Float = 'G',
  Int4 = 'J',
  Int1 = 'K',
  Int2 = 'M',
  None = 'N',
  Text4 = 'X',
  EmptyList = ']',
  Append = 'a',
  Appends = 'e',
  Get1 = 'h',
  Get4 = 'j',
  Put1 = 'q',
  Put4 = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Protocol = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  True = 0x88,
  False = 0x89,
  Long1 = 0x8a,
  Text1 = 0x8c,
  Memoize = 0x94,
  Frame = 0x95,
};

}  // namespace hangtrace::flight_recorder
