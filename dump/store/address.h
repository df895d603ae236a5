// Where a Redis or Valkey server is: redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB]
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hangtrace::store {

constexpr std::string_view kAddressForm = "redis[s]://[USER:PASSWORD@]HOST:PORT[/DB]";

// The certificates that a server's must lead to. If both are empty, they are the system's.
struct Trust {
  std::string file;
  std::string folder;
};

struct Address {
  std::string user;
  std::string password;
  std::string host;
  uint16_t port = 6379;
  uint32_t database = 0;
  bool encrypted = false;
  Trust trust;

  // Without the user and the password, so it may be printed.
  [[nodiscard]] std::string text() const;
};

// Whether the text begins with a scheme, as in redis:// or rediss://, and so is not meant as a path.
bool is_url(std::string_view text) noexcept;

// The user and password may be percent-encoded. An IPv6 host goes in brackets.
std::optional<Address> parse_address(std::string_view text);

// For text that may quote an address, well-formed or not: drops all between "://" and the last "@".
std::string hide_password(std::string_view text);

}  // namespace hangtrace::store
