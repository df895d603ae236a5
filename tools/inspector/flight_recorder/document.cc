#include "tools/inspector/flight_recorder/document.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/format/codec.h"

namespace hangtrace::flight_recorder {

const Value& Value::operator[](std::string_view key) const {
  static const Value kNone;
  for (size_t i = 0; kind == Kind::Map && i + 1 < items.size(); i += 2) {
    if (items[i]->kind == Kind::Text && items[i]->text == key) return *items[i + 1];
  }
  return kNone;
}

Value& Document::make(Value::Kind kind) {
  if (values_.size() == kMaxValues)
    throw FormatError(fmt::format("more than the limit of {} values", kMaxValues));
  const bool nests = kind == Value::Kind::List || kind == Value::Kind::Map;
  return values_.emplace_back(
      Value{.kind = kind, .depth = static_cast<uint8_t>(nests), .expansion = sizeof(int64_t)});
}

Value& Document::make_integer(int64_t integer) {
  Value& value = make(Value::Kind::Integer);
  value.integer = integer;
  return value;
}

Value& Document::make_real(double real) {
  Value& value = make(Value::Kind::Real);
  value.real = real;
  return value;
}

Value& Document::make_text(std::string_view text) {
  Value& value = make(Value::Kind::Text);
  value.text = text;
  value.expansion += static_cast<uint32_t>(text.size());
  return value;
}

void Document::append(Value& container, Value& item) {
  item.sealed = true;
  if (container.sealed) throw FormatError("a value contains itself, or changes after it is used");
  if (item.depth >= kMaxDepth) refuse_depth();
  if (uint64_t{container.expansion} + item.expansion > kMaxExpansion)
    throw FormatError(fmt::format("expands to more than the limit of {} GiB", kMaxExpansion >> 30));
  container.depth = std::max<uint8_t>(container.depth, item.depth + 1);
  container.expansion += item.expansion;
  container.items.push_back(&item);
}

void refuse_depth() { throw FormatError(fmt::format("nested deeper than the limit of {}", kMaxDepth)); }

}  // namespace hangtrace::flight_recorder
