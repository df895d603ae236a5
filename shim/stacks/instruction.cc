#include "shim/stacks/instruction.h"

#include <algorithm>
#include <string_view>

namespace hangtrace::x86 {
namespace {

constexpr size_t kMaxSize = 15;

// What follows each opcode, sixteen to a row.
//   .  nothing            m  ModRM                 x  not valid          p  it is a prefix
//   b  1 byte             B  ModRM and 1 byte      w  2 bytes            e  3 bytes
//   z  2 or 4 bytes       Z  ModRM and 2 or 4      d  4 bytes            q  8 bytes
//   v  2, 4 or 8 bytes    t  like B for test, else m                     T  like Z for test, else m
// clang-format off
constexpr std::string_view kOperands =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "p.pp..tT......mm"
    // After 0F.
    "mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
// clang-format on
static_assert(kOperands.size() == 0x200);

// Reads zeros past the end, which `overran` then reports.
class Bytes {
 public:
  explicit Bytes(std::span<const uint8_t> code) : code_(code.first(std::min(code.size(), kMaxSize))) {}

  uint8_t next() { return ++used_ <= code_.size() ? code_[used_ - 1] : 0; }
  int64_t number(size_t size) {
    if (size == 0) return 0;
    uint64_t value = 0;
    for (size_t i = 0; i < size; ++i) value |= uint64_t{next()} << (8 * i);
    const size_t spare = 64 - 8 * size;
    return static_cast<int64_t>(value << spare) >> spare;
  }
  size_t used() const { return used_; }
  bool overran() const { return used_ > code_.size(); }

 private:
  std::span<const uint8_t> code_;
  size_t used_ = 0;
};

uint32_t read_opcode(Bytes& bytes, uint8_t first) {
  uint32_t map = 0;
  if (first == 0x0f) {
    const uint8_t second = bytes.next();
    if (second != 0x38 && second != 0x3a) return 0x100 | second;
    map = second == 0x38 ? 2 : 3;
  } else if (first == 0xc5) {
    map = 1;
    bytes.next();
  } else if (first == 0xc4 || first == 0x62) {
    map = bytes.next() & 7;
    bytes.number(first == 0xc4 ? 1 : 2);
  } else {
    return first;
  }
  return map << 8 | bytes.next();
}

void read_modrm(Bytes& bytes, uint8_t rex, Instruction& instruction) {
  const uint8_t modrm = bytes.next();
  const int mode = modrm >> 6;
  const int high = (rex & 1) << 3;
  int low = modrm & 7;
  instruction.extension = modrm >> 3 & 7;
  instruction.reg = instruction.extension | (rex & 4) << 1;
  if (mode == 3) {
    instruction.rm = high | low;
    return;
  }
  bool indexed = false;
  if (low == 4) {
    const uint8_t sib = bytes.next();
    indexed = (sib >> 3 & 7) != 4 || (rex & 2) != 0;
    low = sib & 7;
  }
  const bool baseless = mode == 0 && low == 5;
  if (!indexed && !baseless) instruction.base = high | low;
  instruction.displacement = bytes.number(baseless || mode == 2 ? 4 : mode);
}

size_t immediate_size(char operands, const Instruction& instruction, bool narrow) {
  const size_t word = narrow && !instruction.wide ? 2 : 4;
  switch (operands) {
    case 'b':
    case 'B':
      return 1;
    case 'w':
      return 2;
    case 'e':
      return 3;
    case 'd':
      return 4;
    case 'q':
      return 8;
    case 'z':
    case 'Z':
      return word;
    case 'v':
      return instruction.wide ? 8 : word;
    case 't':
      return instruction.extension < 2 ? 1 : 0;
    case 'T':
      return instruction.extension < 2 ? word : 0;
    default:
      return 0;
  }
}

}  // namespace

std::optional<Instruction> decode(std::span<const uint8_t> code) noexcept {
  Bytes bytes(code);
  uint8_t rex = 0;
  bool narrow = false;
  uint8_t first = bytes.next();
  for (; kOperands[first] == 'p'; first = bytes.next()) {
    rex = (first & 0xf0) == 0x40 ? first : 0;
    narrow = narrow || first == 0x66;
  }

  Instruction instruction;
  instruction.vector = first == 0xc4 || first == 0xc5 || first == 0x62;
  instruction.wide = (rex & 8) != 0;
  const uint32_t opcode = instruction.opcode = read_opcode(bytes, first);
  const char operands = opcode < kOperands.size() ? kOperands[opcode] : opcode >> 8 == 3 ? 'B' : 'm';
  if (operands == 'x') return std::nullopt;
  if (std::string_view("mBZtT").find(operands) != std::string_view::npos) {
    read_modrm(bytes, rex, instruction);
  } else if (opcode >> 4 == 0x5 || opcode >> 3 == 0xb8 >> 3) {
    instruction.rm = (rex & 1) << 3 | (first & 7);
  }
  instruction.immediate = bytes.number(immediate_size(operands, instruction, narrow));
  instruction.size = bytes.used();
  if (bytes.overran()) return std::nullopt;
  return instruction;
}

}  // namespace hangtrace::x86
