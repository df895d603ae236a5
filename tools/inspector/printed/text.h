// Picks values out of a line. What is not found is empty.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "dump/format/snapshot.h"
#include "dump/log/plain_text.h"

namespace hangtrace::printed {

constexpr int32_t kMaxRanks = 1 << 20;
constexpr size_t kMaxName = 128;

inline bool has(std::string_view text, std::string_view part) {
  return search_from(text, part) != std::string_view::npos;
}

inline std::string_view after(std::string_view text, std::string_view key) {
  const size_t at = search_from(text, key);
  return at != std::string_view::npos ? text.substr(at + key.size()) : std::string_view();
}

inline std::string_view after_last(std::string_view text, std::string_view key) {
  const size_t at = text.rfind(key);
  return at != std::string_view::npos ? text.substr(at + key.size()) : std::string_view();
}

inline std::string_view up_to(std::string_view text, std::string_view ends) {
  return text.substr(0, std::min(text.find_first_of(ends), kMaxName));
}

// Of the number that the text starts with. Sums of a few of these do not overflow.
inline std::optional<int64_t> number(std::string_view text) {
  constexpr int64_t kLimit = int64_t{1} << 40;
  int64_t value = 0;
  const bool read = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return read && value > -kLimit && value < kLimit ? std::optional(value) : std::nullopt;
}

inline uint64_t count_in(std::string_view text) {
  return static_cast<uint64_t>(std::max<int64_t>(number(text).value_or(0), 0));
}

// -1 if there is none.
inline int32_t rank_in(std::string_view text) {
  const int64_t value = number(text).value_or(-1);
  return value >= 0 && value < kMaxRanks ? static_cast<int32_t>(value) : -1;
}

inline uint64_t hexadecimal(std::string_view text) {
  uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, 16);
  return value;
}

// A local time. PyTorch's own lines have no year.
struct Moment {
  int year = 0;
  unsigned month = 0;  // 0 if there is no time at all
  unsigned day = 0;
  int second = 0;

  // From "HH:MM:SS".
  static Moment at(int64_t year, int64_t month, int64_t day, std::string_view clock);
  // From "YYYY-MM-DD HH:MM:SS", with any character between the two.
  static Moment of(std::string_view text);
  // Since 1970. With no year of its own, it is the last that is not after `latest`.
  [[nodiscard]] Duration since_1970(Duration latest) const;
};

}  // namespace hangtrace::printed
