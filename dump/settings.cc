#include "dump/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>

#include "dump/live/layout.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPrefix = "HANGTRACE_";
constexpr std::string_view kDurationForm = "a duration from 100ms, such as 90, 90s or 5m";

template <class T>
bool choose(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> choices, T& value) {
  const auto choice = std::ranges::find(choices, text, &std::pair<std::string_view, T>::first);
  if (choice != choices.end()) value = choice->second;
  return choice != choices.end();
}

bool parse_duration(std::string_view text, Duration& duration) {
  double number = 0;
  const auto [rest, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  Duration unit{};
  if (error != std::errc() ||
      !choose<Duration>({rest, text.data() + text.size()},
                        {{"", 1s}, {"s", 1s}, {"ms", 1ms}, {"m", 1min}, {"h", 1h}}, unit)) {
    return false;
  }
  const auto timeout = number * unit;
  if (!(number > 0) || timeout < 100ms || timeout > 1000h) return false;
  duration = std::chrono::duration_cast<Duration>(timeout);
  return true;
}

bool parse_entries(std::string_view text, Settings& settings) {
  uint32_t entries = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), entries);
  if (error != std::errc() || rest != text.data() + text.size() || entries == 0 ||
      entries > live::kMaxEntries)
    return false;
  settings.entries = entries;
  return true;
}

struct Variable {
  std::string_view name;
  std::string_view expected;
  bool (*parse)(std::string_view, Settings&);
  bool secret = false;  // a malformed value may have its password anywhere
};

constexpr Variable kVariables[] = {
    {"ENABLE", "0 or 1",
     [](std::string_view text, Settings& settings) {
       return choose(text, {{"0", false}, {"1", true}}, settings.enabled);
     }},
    {"DIR", "a folder",
     [](std::string_view text, Settings& settings) {
       if (!store::is_url(text)) settings.folder = text;
       return !store::is_url(text);
     }},
    {"TIMEOUT", kDurationForm,
     [](std::string_view text, Settings& settings) { return parse_duration(text, settings.timeout); }},
    {"MARKS", "auto, all or off",
     [](std::string_view text, Settings& settings) {
       return choose(text, {{"auto", Marks::Auto}, {"all", Marks::All}, {"off", Marks::Off}}, settings.marks);
     }},
    {"LAUNCH", "auto or plain",
     [](std::string_view text, Settings& settings) {
       return choose(text, {{"auto", true}, {"plain", false}}, settings.dependent_launch);
     }},
    {"ENTRIES", "a whole number from 1 to 1048576", parse_entries},
    {"STORE", store::kAddressForm,
     [](std::string_view text, Settings& settings) {
       settings.store = store::parse_address(text);
       return settings.store.has_value();
     },
     true},
    {"ON_HANG", "report or abort",
     [](std::string_view text, Settings& settings) {
       return choose(text, {{"report", false}, {"abort", true}}, settings.abort_on_hang);
     }},
    {"HOOK", "a program",
     [](std::string_view text, Settings& settings) {
       settings.hook = text;
       return true;
     }},
    {"HOOK_TIMEOUT", kDurationForm,
     [](std::string_view text, Settings& settings) { return parse_duration(text, settings.hook_timeout); }},
};

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + ((letter & ~0x20) == (to[i - 1] & ~0x20) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string unknown_name(std::string_view name) {
  const auto distance = [&](const Variable& variable) { return edit_distance(name, variable.name); };
  const Variable& nearest = *std::ranges::min_element(kVariables, {}, distance);
  const std::string hint =
      distance(nearest) <= 3 ? fmt::format("; did you mean {}{}?", kPrefix, nearest.name) : "";
  return fmt::format("ignoring {}{}, which is not a setting{}", kPrefix, name, hint);
}

}  // namespace

Settings read_settings(const char* const* environment) {
  Settings settings;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (!entry.starts_with(kPrefix) || equals == std::string_view::npos) continue;
    const std::string_view name = entry.substr(kPrefix.size(), equals - kPrefix.size());
    const std::string_view value = entry.substr(equals + 1);
    const Variable* variable = std::ranges::find(kVariables, name, &Variable::name);
    if (variable == std::end(kVariables)) {
      settings.warnings.push_back(unknown_name(name));
    } else if (!value.empty() && !variable->parse(value, settings)) {
      const std::string shown = variable->secret ? "" : "=" + store::hide_password(value);
      settings.warnings.push_back(
          fmt::format("{}{}{} is not {}; using the default", kPrefix, name, shown, variable->expected));
    }
  }
  return settings;
}

}  // namespace hangtrace
