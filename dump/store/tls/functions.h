// What libhangtrace-tls.so exports. OpenSSL is linked into it and hidden, so it shares no symbol, setting or
// exit handler with a copy that the job has or loads later. It never touches a socket.
#pragma once

#include <cstddef>

namespace hangtrace::tls {

// Of one server, through any number of connections in turn. For one thread.
struct Client;

// Those that return a size return 0 if they need more bytes, and less if the connection has failed.
struct Functions {
  // It trusts the certificates in the file and the folder, or the system's if both are empty. Null without
  // memory.
  Client* (*create)(const char* host, const char* file, const char* folder);
  void (*destroy)(Client*);
  bool (*begin_connection)(Client*);
  // The server's name and certificate are verified before any of `plain` is taken.
  ptrdiff_t (*write)(Client*, const char* plain, size_t size);
  ptrdiff_t (*read)(Client*, char* plain, size_t size);
  ptrdiff_t (*put_received)(Client*, const char* bytes, size_t size);
  ptrdiff_t (*take_unsent)(Client*, char* bytes, size_t size);
  const char* (*failure)(const Client*);
};

constexpr const char* kLibrary = "libhangtrace-tls.so";
constexpr const char* kSymbol = "hangtrace_tls_1";

}  // namespace hangtrace::tls
