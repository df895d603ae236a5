#include "dump/store/address.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace hangtrace::store {
namespace {

constexpr std::string_view kScheme = "redis://";
constexpr std::string_view kEncryptedScheme = "rediss://";
constexpr size_t kAbsent = std::string_view::npos;

template <class Number>
bool parse_number(std::string_view text, Number& number, int base = 10) {
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && rest == text.data() + text.size();
}

// A percent sign that begins no escape stands for itself.
std::string unescape(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const bool escape =
        text[at] == '%' && at + 2 < text.size() && parse_number(text.substr(at + 1, 2), byte, 16);
    plain += escape ? static_cast<char>(byte) : text[at];
    at += escape ? 2 : 0;
  }
  return plain;
}

bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }

bool is_host(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return is_letter(letter) || (letter >= '0' && letter <= '9') || punctuation.find(letter) != kAbsent;
  });
}

}  // namespace

std::string Address::text() const {
  return fmt::format("{}{}:{}{}", encrypted ? kEncryptedScheme : kScheme,
                     host.find(':') != kAbsent ? "[" + host + "]" : host, port,
                     database != 0 ? fmt::format("/{}", database) : "");
}

bool is_url(std::string_view text) noexcept {
  const size_t end = text.find("://");
  return end != kAbsent && end > 0 && std::ranges::all_of(text.substr(0, end), is_letter);
}

std::optional<Address> parse_address(std::string_view text) {
  const auto is_same_letter = [](char typed, char lower) {
    return typed == lower || (is_letter(typed) && (typed | 0x20) == lower);
  };
  const auto take = [&](std::string_view scheme) {
    const bool found = std::ranges::equal(text.substr(0, scheme.size()), scheme, is_same_letter);
    if (found) text.remove_prefix(scheme.size());
    return found;
  };
  Address address{.encrypted = take(kEncryptedScheme)};
  if (!address.encrypted && !take(kScheme)) return std::nullopt;
  if (const size_t at = text.rfind('@'); at != kAbsent) {
    const std::string_view credentials = text.substr(0, at);
    const size_t colon = credentials.find(':');
    // As with redis-cli, a word by itself is the password.
    if (colon != kAbsent) address.user = unescape(credentials.substr(0, colon));
    address.password = unescape(colon != kAbsent ? credentials.substr(colon + 1) : credentials);
    text.remove_prefix(at + 1);
  }
  if (const size_t slash = text.find('/'); slash != kAbsent) {
    if (slash + 1 < text.size() && !parse_number(text.substr(slash + 1), address.database))
      return std::nullopt;
    text = text.substr(0, slash);
  }
  if (const size_t colon = text.rfind(':'); colon != kAbsent && !text.ends_with(']')) {
    if (!parse_number(text.substr(colon + 1), address.port) || address.port == 0) return std::nullopt;
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  address.host = bracketed ? text.substr(1, text.size() - 2) : text;
  if (!is_host(address.host, bracketed ? ":.%" : "-._")) return std::nullopt;
  return address;
}

std::string hide_password(std::string_view text) {
  const size_t scheme = text.find("://");
  const size_t at = text.rfind('@');
  if (scheme == kAbsent || at == kAbsent || at < scheme) return std::string(text);
  return std::string(text.substr(0, scheme + 3)).append(text.substr(at + 1));
}

}  // namespace hangtrace::store
