// The plain data in a pickle or a JSON text: numbers, text, lists and maps.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace hangtrace::flight_recorder {

constexpr size_t kMaxDepth = 16;
constexpr size_t kMaxValues = size_t{1} << 22;
// A pickle may use a value many times. This bounds the bytes that a walk over all uses would see.
constexpr uint64_t kMaxExpansion = uint64_t{1} << 30;

struct Value {
  enum class Kind : uint8_t { None, Integer, Real, Text, List, Map };

  Kind kind = Kind::None;
  uint8_t depth = 0;
  bool sealed = false;  // it is part of another value, so it cannot change and there are no cycles
  uint32_t expansion = 0;
  int64_t integer = 0;  // also false and true
  double real = 0;
  std::string_view text;
  std::vector<const Value*> items;  // a map's keys and values alternate

  // A value of kind None if this is no map or lacks the key.
  const Value& operator[](std::string_view key) const;
};

// Owns values, and keeps them within the limits above. Everything here throws FormatError past them.
class Document {
 public:
  Document() = default;
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Value& make(Value::Kind kind);
  Value& make_integer(int64_t integer);
  Value& make_real(double real);
  // The text must outlive the document, or come from keep().
  Value& make_text(std::string_view text);
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }

  static void append(Value& container, Value& item);

 private:
  std::deque<Value> values_;
  std::deque<std::string> kept_;
};

[[noreturn]] void refuse_depth();

}  // namespace hangtrace::flight_recorder
