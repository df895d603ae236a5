#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "dump/store/tls/functions.h"

namespace hangtrace::tls {

struct Client {
  SSL_CTX* context;
  SSL* connection;
  char* name;  // null for an address
  const char* failure;
};

namespace {

// OpenSSL's own default is a path of the machine that built it.
constexpr const char* kSystemCertificates[] = {"/etc/ssl/certs/ca-certificates.crt",
                                               "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};

int bounded(size_t size) { return static_cast<int>(std::min<size_t>(size, 1 << 20)); }

bool trust(SSL_CTX* context, const char* file, const char* folder) {
  if (*file != 0 || *folder != 0)
    return SSL_CTX_load_verify_locations(context, *file != 0 ? file : nullptr,
                                         *folder != 0 ? folder : nullptr) == 1;
  return std::ranges::any_of(kSystemCertificates, [&](const char* path) {
    return SSL_CTX_load_verify_locations(context, path, nullptr) == 1;
  });
}

void destroy(Client* client) {
  SSL_free(client->connection);
  SSL_CTX_free(client->context);
  std::free(client->name);
  std::free(client);
}

Client* create(const char* host, const char* file, const char* folder) {
  // The last dump is written while the process exits.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  auto* client = static_cast<Client*>(std::calloc(1, sizeof(Client)));
  if (client == nullptr) return nullptr;
  SSL_CTX* context = client->context = SSL_CTX_new(TLS_client_method());
  X509_VERIFY_PARAM* expected = context != nullptr ? SSL_CTX_get0_param(context) : nullptr;
  const bool ready =
      context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
      (X509_VERIFY_PARAM_set1_ip_asc(expected, host) == 1 ||
       (X509_VERIFY_PARAM_set1_host(expected, host, 0) == 1 && (client->name = strdup(host)) != nullptr));
  if (!ready) {
    destroy(client);
    return nullptr;
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (!trust(context, file, folder)) client->failure = "the certificates to trust cannot be read";
  return client;
}

// A resumed session spares the server its signature, and connections are many and short.
bool begin_connection(Client* client) {
  SSL* last = client->connection;
  if (last == nullptr && client->failure != nullptr) return false;
  SSL* next = SSL_new(client->context);
  BIO* received = BIO_new(BIO_s_mem());
  BIO* unsent = BIO_new(BIO_s_mem());
  if (next == nullptr || received == nullptr || unsent == nullptr) {
    SSL_free(next);
    BIO_free(received);
    BIO_free(unsent);
    client->failure = "out of memory";
    return false;
  }
  SSL_set_bio(next, received, unsent);
  SSL_set_connect_state(next);
  if (client->name != nullptr) SSL_set_tlsext_host_name(next, client->name);
  if (last != nullptr && client->failure == nullptr && SSL_is_init_finished(last) == 1) {
    SSL_set_shutdown(last, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
    SSL_set_session(next, SSL_get_session(last));
  }
  SSL_free(last);
  *client = {client->context, next, client->name, nullptr};
  return true;
}

ptrdiff_t outcome(Client* client, int result) {
  if (result > 0) return result;
  if (SSL_get_error(client->connection, result) == SSL_ERROR_WANT_READ) return 0;
  const auto verified = SSL_get_verify_result(client->connection);
  client->failure = verified != X509_V_OK ? X509_verify_cert_error_string(verified)
                                          : ERR_reason_error_string(ERR_peek_error());
  if (client->failure == nullptr) client->failure = "it closed the connection";
  return -1;
}

ptrdiff_t write(Client* client, const char* plain, size_t size) {
  ERR_clear_error();
  return outcome(client, SSL_write(client->connection, plain, bounded(size)));
}

ptrdiff_t read(Client* client, char* plain, size_t size) {
  ERR_clear_error();
  return outcome(client, SSL_read(client->connection, plain, bounded(size)));
}

ptrdiff_t put_received(Client* client, const char* bytes, size_t size) {
  const int taken = BIO_write(SSL_get_rbio(client->connection), bytes, bounded(size));
  if (taken <= 0) client->failure = "out of memory";
  return taken > 0 ? taken : -1;
}

ptrdiff_t take_unsent(Client* client, char* bytes, size_t size) {
  return std::max(BIO_read(SSL_get_wbio(client->connection), bytes, bounded(size)), 0);
}

const char* failure(const Client* client) { return client->failure; }

}  // namespace

extern "C" [[gnu::visibility("default")]] const Functions hangtrace_tls_1{
    create, destroy, begin_connection, write, read, put_received, take_unsent, failure};

}  // namespace hangtrace::tls
