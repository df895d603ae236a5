#include "dump/store/encryption.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

#include "dump/store/connection.h"

namespace hangtrace::store {
namespace {

// It is installed in a folder beside the preloaded library, and in the inspector's search path.
const tls::Functions& load_tls() {
  Dl_info self{};
  const std::string path = dladdr(reinterpret_cast<void*>(&load_tls), &self) != 0 ? self.dli_fname : "";
  const std::string beside = path.substr(0, path.rfind('/') + 1) + "hangtrace/" + tls::kLibrary;
  void* library = path.starts_with('/') ? dlopen(beside.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) library = dlopen(tls::kLibrary, RTLD_NOW | RTLD_LOCAL);
  const void* functions = library != nullptr ? dlsym(library, tls::kSymbol) : nullptr;
  dlerror();  // the job must not find a failure
  if (functions == nullptr)
    throw Error(fmt::format("TLS needs lib/hangtrace/{}, which cannot be loaded", tls::kLibrary));
  return *static_cast<const tls::Functions*>(functions);
}

}  // namespace

Encryption::Encryption(const Address& address)
    : tls_(load_tls()),
      client_(tls_.create(address.host.c_str(), address.trust.file.c_str(), address.trust.folder.c_str()),
              tls_.destroy) {
  if (!client_) throw Error("TLS cannot be set up");
}

size_t Encryption::checked(ptrdiff_t result) const {
  if (result < 0) throw Error(fmt::format("TLS failed: {}", tls_.failure(client_.get())));
  return static_cast<size_t>(result);
}

void Encryption::begin_connection() { checked(tls_.begin_connection(client_.get()) ? 0 : -1); }

std::string Encryption::encrypt(std::string_view& plain) {
  if (!plain.empty()) plain.remove_prefix(checked(tls_.write(client_.get(), plain.data(), plain.size())));
  std::string bytes;
  std::array<char, 1 << 14> buffer{};
  while (const size_t got = checked(tls_.take_unsent(client_.get(), buffer.data(), buffer.size())))
    bytes.append(buffer.data(), got);
  return bytes;
}

std::string Encryption::decrypt(std::string_view received) {
  while (!received.empty())
    received.remove_prefix(checked(tls_.put_received(client_.get(), received.data(), received.size())));
  std::string plain;
  std::array<char, 1 << 14> buffer{};
  while (const size_t got = checked(tls_.read(client_.get(), buffer.data(), buffer.size())))
    plain.append(buffer.data(), got);
  return plain;
}

}  // namespace hangtrace::store
