#include "tools/inspector/flight_recorder/pickle_reader.h"

#include <fmt/format.h>

#include <bit>

#include "dump/format/codec.h"
#include "tools/inspector/flight_recorder/opcodes.h"

namespace hangtrace::flight_recorder {
namespace {

using Kind = Value::Kind;

// GLOBAL, INST, OBJ, REDUCE, BUILD, PERSID, BINPERSID, NEWOBJ, EXT1, EXT2, EXT4, NEWOBJ_EX and STACK_GLOBAL.
constexpr std::string_view kCodeOpcodes = "cioRbPQ\x81\x82\x83\x84\x92\x93";

[[noreturn]] void corrupt(const char* what) { throw FormatError(std::string("corrupt: ") + what); }

class Machine {
 public:
  Machine(std::string_view bytes, Document& document) : rest_(bytes), document_(document) {}

  const Value& run() {
    for (Opcode opcode = next(); opcode != Opcode::Stop; opcode = next()) step(opcode);
    if (stack_.size() != 1 || !marks_.empty()) corrupt("the pickle does not end with one value");
    // PyTorch can be told to append each dump to the file, and the first would then be the oldest.
    if (!rest_.empty()) corrupt("something follows the pickle");
    return *stack_.back();
  }

 private:
  Opcode next() { return static_cast<Opcode>(number(1)); }

  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::Protocol:
        take(1);
        break;
      case Opcode::Frame:
        take(8);
        break;
      case Opcode::Mark:
        if (marks_.size() == kMaxDepth) refuse_depth();
        marks_.push_back(stack_.size());
        break;
      case Opcode::None:
        push(document_.make(Kind::None));
        break;
      case Opcode::True:
      case Opcode::False:
        push(document_.make_integer(opcode == Opcode::True ? 1 : 0));
        break;
      case Opcode::Int1:
      case Opcode::Int2:
        push(document_.make_integer(static_cast<int64_t>(number(opcode == Opcode::Int1 ? 1 : 2))));
        break;
      case Opcode::Int4:
        push(signed_number(4));
        break;
      case Opcode::Long1:
        push(signed_number(number(1)));
        break;
      case Opcode::Float:
        push(document_.make_real(std::bit_cast<double>(__builtin_bswap64(number(8)))));
        break;
      case Opcode::Text1:
      case Opcode::Text4:
        push(document_.make_text(take(number(opcode == Opcode::Text1 ? 1 : 4))));
        break;
      case Opcode::EmptyList:
      case Opcode::EmptyTuple:
        push(document_.make(Kind::List));
        break;
      case Opcode::EmptyDict:
        push(document_.make(Kind::Map));
        break;
      case Opcode::Tuple:
        make_tuple(since_mark());
        break;
      case Opcode::Tuple1:
      case Opcode::Tuple2:
      case Opcode::Tuple3:
        make_tuple(1 + static_cast<size_t>(opcode) - static_cast<size_t>(Opcode::Tuple1));
        break;
      case Opcode::Append:
        fill(Kind::List, 1);
        break;
      case Opcode::Appends:
        fill(Kind::List, since_mark());
        break;
      case Opcode::SetItem:
        fill(Kind::Map, 2);
        break;
      case Opcode::SetItems:
        fill(Kind::Map, since_mark());
        break;
      case Opcode::Put1:
      case Opcode::Put4:
        remember(number(opcode == Opcode::Put1 ? 1 : 4));
        break;
      case Opcode::Memoize:
        remember(memo_.size());
        break;
      case Opcode::Get1:
      case Opcode::Get4:
        recall(number(opcode == Opcode::Get1 ? 1 : 4));
        break;
      default:
        throw FormatError(fmt::format(kCodeOpcodes.find(static_cast<char>(opcode)) != std::string_view::npos
                                          ? fmt::runtime("a pickle that names or calls code (opcode {:#04x})")
                                          : fmt::runtime("a pickle with opcode {:#04x}, which no dump has"),
                                      static_cast<unsigned>(opcode)));
    }
  }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw FormatError("truncated");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    const std::string_view bytes = take(size);
    for (size_t i = 0; i < size; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    return value;
  }

  Value& signed_number(size_t size) {
    if (size > sizeof(int64_t)) corrupt("an integer has more than 64 bits");
    const size_t unused = size == 0 ? 0 : 64 - (8 * size);
    return document_.make_integer(static_cast<int64_t>(number(size) << unused) >> unused);
  }

  void push(Value& value) {
    if (stack_.size() == kMaxValues) corrupt("the pickle's stack overflows");
    stack_.push_back(&value);
  }

  void need(size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) corrupt("an opcode lacks its operands");
  }

  size_t since_mark() {
    if (marks_.empty()) corrupt("an opcode lacks its mark");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void move_into(Value& container, size_t count) {
    container.items.reserve(container.items.empty() ? count : 0);
    for (size_t i = stack_.size() - count; i < stack_.size(); ++i) Document::append(container, *stack_[i]);
    stack_.resize(stack_.size() - count);
  }

  void make_tuple(size_t count) {
    need(count);
    Value& tuple = document_.make(Kind::List);
    move_into(tuple, count);
    push(tuple);
  }

  void fill(Kind kind, size_t count) {
    need(count + 1);
    Value& container = *stack_[stack_.size() - count - 1];
    if (container.kind != kind || (kind == Kind::Map && count % 2 != 0)) corrupt("items have no container");
    move_into(container, count);
  }

  // Picklers number the memo from 0, or from 1.
  void remember(size_t index) {
    need(1);
    if (index > memo_.size() + 1 || index >= kMaxValues) corrupt("a memo index is out of order");
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = stack_.back();
  }

  void recall(size_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) corrupt("a memo index is not defined");
    push(*memo_[index]);
  }

  std::string_view rest_;
  Document& document_;
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::vector<Value*> memo_;
};

}  // namespace

bool is_pickle(std::string_view start) noexcept {
  return start.size() >= 2 && start[0] == static_cast<char>(Opcode::Protocol) && start[1] >= 2 &&
         start[1] <= 5;
}

const Value& read_pickle(std::string_view bytes, Document& document) {
  return Machine(bytes, document).run();
}

}  // namespace hangtrace::flight_recorder
