#include "dump/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>

#include "dump/base/duration.h"
#include "dump/base/files.h"
#include "dump/live/layout.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPrefix = "HANGTRACE_";
constexpr std::string_view kDurationForm =
    "a duration from 100ms to 1000h, such as 90, 10min, 1h30m or 00:10:00";

std::string lower_case(std::string_view text) {
  std::string lower(text);
  // Not tolower, which follows the job's locale.
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  return lower;
}

template <class T>
bool choose(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> choices, T& value) {
  const auto choice = std::ranges::find(choices, lower_case(text), &std::pair<std::string_view, T>::first);
  if (choice != choices.end()) value = choice->second;
  return choice != choices.end();
}

template <class T>
bool parse_switch(std::string_view text, T on, T off, T& value) {
  return choose<T>(text,
                   {{"1", on},
                    {"true", on},
                    {"on", on},
                    {"yes", on},
                    {"0", off},
                    {"false", off},
                    {"off", off},
                    {"no", off}},
                   value);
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

struct KnownVariable {
  enum class Kind : uint8_t { Word, Time, Path, Secret };

  std::string_view name;
  Kind kind;
  std::string_view expected;
  std::string_view otherwise;  // the default, for a warning
  bool (*parse)(std::string_view, Settings&);
};
using Kind = KnownVariable::Kind;

constexpr KnownVariable kVariables[] = {
    {"ENABLE", Kind::Word, "on or off", "on",
     [](std::string_view text, Settings& settings) {
       return parse_switch(text, true, false, settings.enabled);
     }},
    {"DIR", Kind::Path, "a folder", "the default folder",
     [](std::string_view text, Settings& settings) {
       if (!store::is_url(text)) settings.folder = text;
       return !store::is_url(text);
     }},
    {"TIMEOUT", Kind::Time, kDurationForm, "60s",
     [](std::string_view text, Settings& settings) { return parse_timeout(text, settings.timeout); }},
    {"MARKS", Kind::Word, "auto, light, all or off", "auto",
     [](std::string_view text, Settings& settings) {
       return choose(text, {{"auto", Marks::Auto}, {"light", Marks::Light}, {"all", Marks::All}},
                     settings.marks) ||
              parse_switch(text, Marks::Auto, Marks::Off, settings.marks);
     }},
    {"LAUNCH", Kind::Word, "auto or plain", "auto",
     [](std::string_view text, Settings& settings) {
       return choose(text, {{"auto", true}, {"plain", false}}, settings.dependent_launch);
     }},
    {"ENTRIES", Kind::Word, "a whole number from 1 to 1048576", "8192", parse_entries},
    {"LINKS", Kind::Word, "on or off", "on",
     [](std::string_view text, Settings& settings) {
       return parse_switch(text, true, false, settings.links);
     }},
    {"HARDWARE", Kind::Word, "on or off", "on",
     [](std::string_view text, Settings& settings) {
       return parse_switch(text, true, false, settings.hardware);
     }},
    {"GPU_CORE", Kind::Word, "on or off", "off",
     [](std::string_view text, Settings& settings) {
       return parse_switch(text, true, false, settings.gpu_core);
     }},
    {"STORE", Kind::Secret, store::kAddressForm, "no store",
     [](std::string_view text, Settings& settings) {
       settings.store = store::parse_address(text);
       return settings.store.has_value();
     }},
    {"STORE_CA", Kind::Path, "a file of certificates", "the system's",
     [](std::string_view text, Settings& settings) {
       settings.trust.file = absolute_path(std::string(text));
       return true;
     }},
    {"ON_HANG", Kind::Word, "report, abort or abort-any", "report",
     [](std::string_view text, Settings& settings) {
       settings.abort_any = lower_case(text) == "abort-any" || lower_case(text) == "abort_any";
       return choose(settings.abort_any ? "abort" : text, {{"report", false}, {"abort", true}},
                     settings.abort_on_hang);
     }},
    {"HOOK", Kind::Path, "a program", "no hook",
     [](std::string_view text, Settings& settings) {
       settings.hook = text;
       return true;
     }},
    {"HOOK_TIMEOUT", Kind::Time, kDurationForm, "30s",
     [](std::string_view text, Settings& settings) { return parse_timeout(text, settings.hook_timeout); }},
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

// The setting that a name which is none was probably meant to be, or null.
const KnownVariable* meant_by(std::string_view name) {
  const auto distance = [&](const KnownVariable& variable) { return edit_distance(name, variable.name); };
  const KnownVariable& nearest = *std::ranges::min_element(kVariables, {}, distance);
  if (distance(nearest) <= 3) return &nearest;
  return lower_case(name).find("timeout") != std::string::npos
             ? std::ranges::find(kVariables, "TIMEOUT", &KnownVariable::name)
             : nullptr;
}

std::string refusal_of(const KnownVariable& variable, std::string_view value) {
  // A malformed address may have its password anywhere.
  const std::string shown = variable.kind == Kind::Secret ? "" : "=" + store::hide_password(value);
  const bool ambiguous = variable.kind == Kind::Time && is_ambiguous_duration(lower_case(value));
  return fmt::format("{}{}{} {} {}; using {}", kPrefix, variable.name, shown,
                     ambiguous ? "is ambiguous without its units; it should be" : "is not", variable.expected,
                     variable.otherwise);
}

}  // namespace

std::string_view bare_value(std::string_view value) {
  const auto trim = [&] {
    constexpr std::string_view kBlanks = " \t\r\n";
    value.remove_prefix(std::min(value.find_first_not_of(kBlanks), value.size()));
    value = value.substr(0, value.find_last_not_of(kBlanks) + 1);
  };
  trim();
  if (value.size() >= 2 && value.front() == value.back() && (value.front() == '"' || value.front() == '\''))
    value = value.substr(1, value.size() - 2);
  trim();
  return value;
}

bool parse_timeout(std::string_view text, Duration& timeout) {
  const std::optional<Seconds> given = parse_duration(lower_case(text));
  if (!given || *given < 100ms || *given > 1000h) return false;
  timeout = std::chrono::round<Duration>(*given);
  return true;
}

Settings read_settings(const char* const* environment) {
  Settings settings;
  std::vector<std::string>& warnings = settings.warnings;
  std::optional<size_t> about_timeout;  // among the warnings
  bool has_timeout = false;
  store::Trust usual_trust;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (entry.starts_with("SSL_CERT_FILE=")) usual_trust.file = entry.substr(equals + 1);
    if (entry.starts_with("SSL_CERT_DIR=")) usual_trust.folder = entry.substr(equals + 1);
    if (lower_case(entry.substr(0, kPrefix.size())) != lower_case(kPrefix) ||
        equals == std::string_view::npos)
      continue;
    const std::string_view name = entry.substr(kPrefix.size(), equals - kPrefix.size());
    const std::string_view value = bare_value(entry.substr(equals + 1));
    const KnownVariable* variable = std::ranges::find(kVariables, name, &KnownVariable::name);
    if (variable == std::end(kVariables) || !entry.starts_with(kPrefix)) {
      variable = meant_by(name);
      if (variable == nullptr && !entry.starts_with(kPrefix)) continue;
      warnings.push_back(fmt::format("ignoring {}, which is not a setting", entry.substr(0, equals)));
      if (variable != nullptr)
        warnings.back() += fmt::format("; did you mean {}{}?", kPrefix, variable->name);
    } else if (!value.empty() && !variable->parse(value, settings)) {
      warnings.push_back(refusal_of(*variable, value));
    } else {
      has_timeout = has_timeout || (name == "TIMEOUT" && !value.empty());
      if (variable->kind == Kind::Path && (value.starts_with('~') || value.starts_with('$'))) {
        warnings.push_back(
            fmt::format("{}{}={} starts with a {} that no shell has expanded; using it as it stands, under "
                        "the working directory",
                        kPrefix, name, value, value.front()));
      }
      continue;
    }
    if (variable != nullptr && variable->name == "TIMEOUT") about_timeout = warnings.size() - 1;
  }
  if (settings.trust.file.empty()) settings.trust = usual_trust;
  if (settings.store) settings.store->trust = settings.trust;
  if (about_timeout && !has_timeout && std::exchange(settings.abort_on_hang, false)) {
    std::string& warning = warnings[*about_timeout];
    warning += warning.ends_with('?') ? " Using 60s" : "";
    warning += ", and HANGTRACE_ON_HANG=report in place of abort";
  }
  if (settings.gpu_core && !settings.abort_on_hang)
    warnings.emplace_back("HANGTRACE_GPU_CORE does nothing unless HANGTRACE_ON_HANG is abort");
  return settings;
}

}  // namespace hangtrace
