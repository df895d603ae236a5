#include "tools/inspector/printed/scanner.h"

#include <cstring>

#include "dump/report/json_values.h"

namespace hangtrace::printed {
namespace {

constexpr size_t kLongestLine = size_t{1} << 16;
// Where collectors of logs put the line.
constexpr const char* kMessageKeys[] = {"log", "message", "msg", "MESSAGE", "textPayload", "line"};

// 0 if there is none.
size_t past_last(std::string_view text, char wanted) {
  const auto* found = static_cast<const char*>(memrchr(text.data(), wanted, text.size()));
  return found != nullptr ? static_cast<size_t>(found - text.data()) + 1 : 0;
}

}  // namespace

// A carriage return ends a line too, as on a terminal.
void Scanner::read_lines(std::string_view text) {
  while (!text.empty()) {
    const auto* end = std::ranges::find_if(text, [](char byte) { return byte == '\r' || byte == '\n'; });
    const std::string_view line(text.begin(), end);
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.empty()) continue;
    torch_.read(line);
    ras_text_.read(line);
    ras_json_.read(line);
  }
}

void Scanner::read_record(std::string_view line) {
  if (!torch_.expects_more() && !ras_text_.expects_more() && !ras_json_.expects_more() &&
      !TorchLines::may_want(line) && !RasText::may_want(line) && !RasJson::may_want(line))
    return;
  const size_t brace = line.find("{\"");
  const Json record =
      brace != std::string_view::npos ? Json::parse(line.substr(brace), nullptr, false) : Json();
  for (const char* key : kMessageKeys) {
    const auto message = record.find(key);
    if (message == record.end() || !message->is_string()) continue;
    std::string text;
    PlainText().append(message->get_ref<const std::string&>(), text);
    read_lines(text);
    return;
  }
  read_lines(line);
}

void Scanner::feed(std::string_view bytes) {
  size_t searched = text_.size();
  plain_.append(bytes, text_);
  const std::string_view text = text_;
  size_t begin = 0;
  for (size_t end = 0; (end = text.find('\n', searched)) != std::string_view::npos;
       searched = begin = end + 1)
    read_record(text.substr(begin, end - begin));
  if (text.size() - begin > kLongestLine) {
    // A progress bar ends its lines otherwise, and compact JSON has none.
    const std::string_view tail = text.substr(text.size() - kLongestLine);
    const size_t cut = std::max(past_last(tail, '\r'), past_last(tail, '}'));
    const size_t end = cut != 0 ? text.size() - tail.size() + cut : text.size();
    read_record(text.substr(begin, end - begin));
    begin = end;
  }
  text_.erase(0, begin);
}

Extract Scanner::finish() && {
  read_record(text_);
  std::optional<RasStatus> json = std::move(ras_json_).finish();
  return {std::move(torch_).finish(), json ? std::move(json) : std::move(ras_text_).finish()};
}

}  // namespace hangtrace::printed
