// The memory that a communicator's ranks share: a mapped file, which loses its name once all have joined.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace hangtrace::sim::nccl {

// An operation with more input than this moves no data.
constexpr size_t kPayloadBytes = 16384;

struct Message {
  uint64_t kind;
  uint64_t bytes;
  std::array<std::byte, kPayloadBytes> payload;
};

// One rank's side of a series of rounds that all ranks take part in. Two messages suffice: a rank posts
// round N + 2 only when all have posted N + 1, and so have done with N.
struct Board {
  std::atomic<uint64_t> posted;
  std::array<Message, 2> messages;

  Message& message(uint64_t round) { return messages.at(round % 2); }
};

// Each topic has its own rounds, so a rank that splits never pairs with one that reduces.
enum class Topic : uint8_t { kCollective, kConnect, kSplit, kWindow, kFarewell, kCount };

// An end is Connected once all the peers of its group have Come, and NCCL waits for that of both ends.
enum class Contact : uint8_t { None, Come, Connected };

// One direction between two ranks. It holds one message at a time.
struct Pipe {
  std::atomic<Contact> sender;
  std::atomic<Contact> receiver;
  std::atomic<uint64_t> sent;
  std::atomic<uint64_t> received;
  Message message;

  // A proxy's steps, for collectives and for sends.
  struct Wire {
    std::atomic<uint64_t> sent;
    std::atomic<uint64_t> received;
  };
  std::array<Wire, 2> wires;
};

class Fabric {
 public:
  // Joins the ranks that give the same key and size, without waiting for them. Throws std::system_error.
  Fabric(uint64_t key, int ranks);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();

  // Zero until all ranks have joined; then a random number that they share.
  [[nodiscard]] uint64_t identity() const;
  [[nodiscard]] Board& board(Topic topic, int rank) const;
  [[nodiscard]] Pipe& pipe(int from, int to) const;
  [[nodiscard]] bool all_posted(Topic topic, uint64_t round) const;

  // Wakes the ranks that wait. Call it after every change that one may be waiting for.
  void ring() const;
  // Sleeps between tries. It also tries now and then unprompted, to notice changes inside the process.
  void wait_until(const std::function<bool()>& done) const;

 private:
  struct Header;

  size_t ranks_;
  size_t bytes_ = 0;
  Header* header_ = nullptr;
  Board* boards_ = nullptr;
  Pipe* pipes_ = nullptr;
};

uint64_t random_key();
uint64_t key_of(const std::string& text);

}  // namespace hangtrace::sim::nccl
