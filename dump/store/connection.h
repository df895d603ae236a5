// Talks to Redis. hiredis speaks the protocol, but the socket is this class's own: hiredis's would raise
// SIGPIPE, survive exec and block without a bound.
#pragma once

#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <span>
#include <stdexcept>
#include <vector>

#include "dump/base/clock.h"
#include "dump/base/files.h"
#include "dump/store/encryption.h"

namespace hangtrace::store {

// Its message is for a user, and never holds the password.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Command = std::vector<std::string>;

struct Reply {
  std::optional<std::string> text;
  int64_t number = 0;
  std::vector<Reply> elements;
};

// For one thread, except `cut_off_at`.
class Connection {
 public:
  // A call fails when no byte has moved for `patience`, or when it has lasted eight times as long.
  Connection(Address address, Clock::duration patience) : address_(std::move(address)), patience_(patience) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(); }

  // Sends the commands as one pipeline, connecting first if need be. Throws Error if any of them fails, and
  // is closed then. Only the resolver bounds the looking up of a name, which is repeated after a failure.
  std::vector<Reply> run(std::span<const Command> commands);
  Reply run(const Command& command) { return std::move(run(std::span(&command, 1)).front()); }
  void close() noexcept;
  // No call waits beyond `deadline` from now on, including the one under way.
  void cut_off_at(Clock::time_point deadline) noexcept { cutoff_ = deadline; }

  [[nodiscard]] const Address& address() const noexcept { return address_; }

 private:
  struct Endpoint {
    sockaddr_storage address;
    socklen_t size;
  };

  void resolve();
  void connect();
  void connect_to(const Endpoint& endpoint);
  void log_in();
  std::vector<Reply> converse(std::span<const Command> commands);
  void await(int16_t events, Clock::time_point deadline) const;

  Address address_;
  Clock::duration patience_;
  std::atomic<Clock::time_point> cutoff_{Clock::time_point::max()};
  std::vector<Endpoint> endpoints_;
  std::optional<Encryption> encryption_;
  Descriptor socket_;
};

}  // namespace hangtrace::store
