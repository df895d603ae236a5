// The dumps in a Redis or Valkey server.
#pragma once

#include <memory>

#include "dump/store/address.h"
#include "tools/inspector/input/origin.h"

namespace hangtrace::inspector {

// An address without a password takes that of HANGTRACE_STORE, if that names the same server. Throws
// Refusal if it is malformed.
store::Address address_of(const std::string& url);
// Throws Refusal, as do the origin's reads, if the store cannot be read.
std::unique_ptr<Origin> find_in_store(const std::string& url);

}  // namespace hangtrace::inspector
