#include "dump/store/connection.h"

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace hangtrace::store {
namespace {

using namespace std::chrono_literals;

constexpr int kPatiencesPerCall = 8;
constexpr auto kLookAtCutoffEvery = 50ms;
constexpr size_t kMaxReceived = size_t{1} << 30;
constexpr size_t kMaxComplaint = 200;

// What the server said about a command, as opposed to what happened to the connection.
class Complaint : public Error {
 public:
  using Error::Error;
};

template <auto Free>
struct FreeWith {
  void operator()(auto* pointer) const noexcept { Free(pointer); }
};

void check(bool succeeded) {
  if (!succeeded && errno != EAGAIN && errno != EINTR && errno != EINPROGRESS)
    throw Error(std::strerror(errno));
}

// hiredis would make a copy of its own, and one word may be a node's histories.
std::string format(std::span<const Command> commands) {
  const auto each_piece = [&](auto&& take) {
    for (const Command& command : commands) {
      take("*" + std::to_string(command.size()) + "\r\n");
      for (const std::string& word : command) {
        take("$" + std::to_string(word.size()) + "\r\n");
        take(word);
        take("\r\n");
      }
    }
  };
  size_t size = 0;
  each_piece([&](std::string_view piece) { size += piece.size(); });
  std::string bytes;
  bytes.reserve(size);
  each_piece([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Reply convert(const redisReply& raw) {
  if (raw.type == REDIS_REPLY_ERROR) throw Complaint(std::string(raw.str, std::min(raw.len, kMaxComplaint)));
  Reply reply{.number = raw.integer};
  if (raw.str != nullptr) reply.text.emplace(raw.str, raw.len);
  reply.elements.reserve(raw.elements);
  for (size_t i = 0; i < raw.elements; ++i) reply.elements.push_back(convert(*raw.element[i]));
  return reply;
}

class Parser {
 public:
  Parser() : reader_(redisReaderCreate()) {
    if (!reader_) throw std::bad_alloc();
  }

  // Adds the replies that these bytes complete.
  void feed(std::string_view bytes, std::vector<Reply>& replies) {
    received_ += bytes.size();
    if (received_ > kMaxReceived) throw Error("its answer is larger than 1 GiB");
    if (redisReaderFeed(reader_.get(), bytes.data(), bytes.size()) != REDIS_OK) throw std::bad_alloc();
    for (;;) {
      void* raw = nullptr;
      if (redisReaderGetReply(reader_.get(), &raw) != REDIS_OK)
        throw Error("it does not answer as Redis does");
      const std::unique_ptr<redisReply, FreeWith<freeReplyObject>> reply(static_cast<redisReply*>(raw));
      if (!reply) return;
      replies.push_back(convert(*reply));
    }
  }

 private:
  std::unique_ptr<redisReader, FreeWith<redisReaderFree>> reader_;
  size_t received_ = 0;
};

}  // namespace

void Connection::await(int16_t events, Clock::time_point deadline) const {
  for (pollfd wanted{socket_.get(), events, 0};;) {
    const Clock::duration left = std::min(deadline, cutoff_.load()) - Clock::now();
    const auto slice = std::chrono::ceil<std::chrono::milliseconds>(
        std::clamp<Clock::duration>(left, 0s, kLookAtCutoffEvery));
    const int ready = poll(&wanted, 1, static_cast<int>(slice.count()));
    check(ready >= 0);
    if (ready > 0) return;
    if (left <= 0s) throw Error("it does not answer in time");
  }
}

void Connection::resolve() {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(address_.host.c_str(), std::to_string(address_.port).c_str(), &hints, &first);
  if (error != 0) throw Error(gai_strerror(error));
  const std::unique_ptr<addrinfo, FreeWith<freeaddrinfo>> owner(first);
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    Endpoint& endpoint = endpoints_.emplace_back(Endpoint{.size = found->ai_addrlen});
    std::memcpy(&endpoint.address, found->ai_addr, found->ai_addrlen);
  }
}

void Connection::connect_to(const Endpoint& endpoint) {
  socket_ = Descriptor(socket(endpoint.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_) throw Error(std::strerror(errno));
  const int yes = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  check(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&endpoint.address), endpoint.size) == 0);
  await(POLLOUT, Clock::now() + patience_);
  int error = 0;
  socklen_t size = sizeof error;
  check(getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0);
  if (error != 0) throw Error(std::strerror(error));
}

// The endpoint that works stays first.
void Connection::connect() {
  if (endpoints_.empty()) resolve();
  for (;;) try {
      connect_to(endpoints_.front());
      return;
    } catch (const Error&) {
      endpoints_.erase(endpoints_.begin());
      if (endpoints_.empty()) throw;
    }
}

// Each waits for its answer, or what follows a refused SELECT would go to another database.
void Connection::log_in() {
  if (!address_.password.empty()) try {
      const Command command = address_.user.empty() ? Command{"AUTH", address_.password}
                                                    : Command{"AUTH", address_.user, address_.password};
      converse(std::span(&command, 1));
    } catch (const Complaint& complaint) {
      // A complaint may quote the command.
      const bool crowded = std::string_view(complaint.what()).starts_with("ERR max number of clients");
      throw Error(crowded ? "it has too many clients" : "it refuses the user or the password");
    }
  if (address_.database == 0) return;
  const Command command{"SELECT", std::to_string(address_.database)};
  converse(std::span(&command, 1));
}

std::vector<Reply> Connection::converse(std::span<const Command> commands) {
  const Clock::time_point deadline = Clock::now() + kPatiencesPerCall * patience_;
  const std::string request = format(commands);
  std::string_view plain = request;
  std::string encrypted;
  std::string_view unsent = encryption_ ? "" : std::exchange(plain, {});
  std::vector<Reply> replies;
  Parser parser;
  std::array<char, 1 << 16> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): recv fills it.
  while (replies.size() < commands.size()) {
    if (Clock::now() > std::min(deadline, cutoff_.load())) throw Error("it does not answer in time");
    if (encryption_ && unsent.empty()) unsent = encrypted = encryption_->encrypt(plain);
    await(unsent.empty() ? POLLIN : POLLIN | POLLOUT, std::min(deadline, Clock::now() + patience_));
    const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    check(got >= 0);
    if (got == 0) throw Error("it closed the connection");
    const std::string_view received(buffer.data(), static_cast<size_t>(std::max<ssize_t>(got, 0)));
    if (got > 0)
      encryption_ ? parser.feed(encryption_->decrypt(received), replies) : parser.feed(received, replies);
    if (unsent.empty()) continue;
    const ssize_t sent = send(socket_.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    check(sent >= 0);
    unsent.remove_prefix(static_cast<size_t>(std::max<ssize_t>(sent, 0)));
  }
  if (replies.size() != commands.size() || !unsent.empty() || !plain.empty())
    throw Error("it does not answer as Redis does");
  return replies;
}

std::vector<Reply> Connection::run(std::span<const Command> commands) try {
  if (commands.empty()) return {};
  if (!socket_) {
    if (address_.encrypted) (encryption_ ? *encryption_ : encryption_.emplace(address_)).begin_connection();
    connect();
    log_in();
  }
  return converse(commands);
} catch (...) {
  close();
  endpoints_.clear();
  throw;
}

// A child that the job has forked meanwhile would keep the connection open.
void Connection::close() noexcept {
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
  socket_ = Descriptor();
}

}  // namespace hangtrace::store
