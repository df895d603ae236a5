#include "tools/inspector/flight_recorder/json_reader.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "dump/format/codec.h"

namespace hangtrace::flight_recorder {
namespace {

using Kind = Value::Kind;

// nlohmann's own tree has no limits, so this takes its parser's events.
class Builder : public nlohmann::json_sax<nlohmann::json> {
 public:
  Builder(Document& document, size_t size) : document_(document), size_(size) {}

  [[nodiscard]] const Value& root() const { return *root_; }

  bool null() override { return add(document_.make(Kind::None)); }
  bool boolean(bool value) override { return add(document_.make_integer(value ? 1 : 0)); }
  bool number_integer(int64_t value) override { return add(document_.make_integer(value)); }
  bool number_unsigned(uint64_t value) override {
    return add(value <= INT64_MAX ? document_.make_integer(static_cast<int64_t>(value))
                                  : document_.make_real(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return add(document_.make_real(value));
  }
  bool string(std::string& text) override { return add(text_value(text)); }
  bool key(std::string& text) override { return add(text_value(text)); }
  bool binary(binary_t& /*bytes*/) override { return null(); }
  bool start_object(size_t /*size*/) override { return open(Kind::Map); }
  bool start_array(size_t /*size*/) override { return open(Kind::List); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    throw FormatError(position > size_ ? "truncated" : fmt::format("corrupt: not JSON at byte {}", position));
  }

 private:
  // Most texts are keys, which every entry repeats.
  Value& text_value(const std::string& text) {
    if (const auto known = texts_.find(text); known != texts_.end()) return *known->second;
    Value& value = document_.make_text(document_.keep(text));
    texts_.emplace(value.text, &value);
    return value;
  }

  bool add(Value& value) {
    if (open_.empty()) {
      root_ = &value;
    } else {
      Document::append(*open_.back(), value);
    }
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == kMaxDepth) refuse_depth();
    open_.push_back(&document_.make(kind));
    return true;
  }

  bool close() {
    Value& value = *open_.back();
    open_.pop_back();
    return add(value);
  }

  Document& document_;
  size_t size_;
  const Value* root_ = nullptr;
  std::vector<Value*> open_;
  std::unordered_map<std::string_view, Value*> texts_;
};

}  // namespace

const Value& read_json(std::string_view bytes, Document& document) {
  Builder builder(document, bytes.size());
  nlohmann::json::sax_parse(bytes, &builder);
  return builder.root();
}

}  // namespace hangtrace::flight_recorder
