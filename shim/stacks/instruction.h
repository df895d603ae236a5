// Splits x86-64 machine code into instructions.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace hangtrace::x86 {

constexpr int kNoRegister = -1;
constexpr int kRsp = 4;
constexpr int kRbp = 5;
constexpr int kR11 = 11;

struct Instruction {
  size_t size = 0;
  // One byte, plus 0x100 after the escape 0F, 0x200 after 0F 38 and 0x300 after 0F 3A.
  uint32_t opcode = 0;
  bool vector = false;     // it has a VEX or EVEX prefix
  bool wide = false;       // its operands have 64 bits
  int extension = 0;       // ModRM's middle field, where that continues the opcode
  int reg = kNoRegister;   // the same field as a register
  int rm = kNoRegister;    // the other operand if it is a register, or the register within the opcode
  int base = kNoRegister;  // the other operand if it is memory at a register plus `displacement`
  int64_t displacement = 0;
  int64_t immediate = 0;
};

// The instruction at the start of `code`. Empty if it is cut short or not valid.
std::optional<Instruction> decode(std::span<const uint8_t> code) noexcept;

}  // namespace hangtrace::x86
