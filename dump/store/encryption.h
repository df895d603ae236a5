// TLS between a Connection and its socket.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "dump/store/address.h"
#include "dump/store/tls/functions.h"

namespace hangtrace::store {

// Everything throws Error.
class Encryption {
 public:
  // Loads the library that holds OpenSSL, for good.
  explicit Encryption(const Address& address);

  void begin_connection();
  // Returns the bytes to send. It takes nothing from `plain` until the server has been verified.
  std::string encrypt(std::string_view& plain);
  std::string decrypt(std::string_view received);

 private:
  size_t checked(ptrdiff_t result) const;

  const tls::Functions& tls_;
  std::unique_ptr<tls::Client, void (*)(tls::Client*)> client_;
};

}  // namespace hangtrace::store
