#include "dump/base/duration.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <string>

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr std::pair<Seconds, std::string_view> kUnits[] = {
    {24h, " d day days "},
    {1h, " h hr hrs hour hours "},
    {1min, " m min mins minute minutes "},
    {1s, " s sec secs second seconds "},
    {1ms, " ms msec millisecond milliseconds "},
};

// Cuts off the leading characters that are among `letters`, and the blanks after them.
std::string_view take_run(std::string_view& text, std::string_view letters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ', run.size())));
  return run;
}

std::optional<double> take_amount(std::string_view& text) {
  const std::string_view digits = take_run(text, "0123456789.");
  double amount = 0;
  const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), amount);
  return error == std::errc() && rest == digits.data() + digits.size() ? std::optional(amount) : std::nullopt;
}

std::optional<Seconds> parse_units(std::string_view text) {
  Seconds total{};
  std::span<const std::pair<Seconds, std::string_view>> smaller = kUnits;
  while (!text.empty()) {
    const std::optional<double> amount = take_amount(text);
    const std::string word = " " + std::string(take_run(text, "abcdefghijklmnopqrstuvwxyz")) + " ";
    const auto unit = std::ranges::find_if(
        smaller, [&](const auto& one) { return one.second.find(word) != std::string::npos; });
    if (!amount || unit == smaller.end()) return std::nullopt;
    total += *amount * unit->first;
    smaller = {unit + 1, smaller.end()};
  }
  return total;
}

}  // namespace

std::optional<Seconds> parse_duration(std::string_view text) {
  std::string spelt(text);
  if (text.find_first_not_of("0123456789.:-") != std::string_view::npos) return parse_units(text);
  if (std::ranges::count(spelt, ':') == 2) {
    std::ranges::replace(spelt, '-', 'd');
    spelt[spelt.find(':')] = 'h';
    spelt[spelt.find(':')] = 'm';
  }
  return parse_units(spelt + "s");
}

bool is_ambiguous_duration(std::string_view text) {
  const std::string typed(text);
  return !parse_duration(text) && (parse_duration(typed + ":0") || parse_duration(typed + "s"));
}

}  // namespace hangtrace
