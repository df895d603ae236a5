// Counts the steps of the network's links into the live file.
#pragma once

#include <mutex>

#include "dump/live/links.h"

namespace hangtrace {

// Thread-safe, given that one thread moves all steps of a link. A step takes no lock and allocates nothing.
class Links {
 public:
  // Its two lowest bits are free. It is 0 for a link that found no room, and goes stale when the link's
  // communicator ends.
  using Ticket = uint64_t;

  explicit Links(live::View view) : view_(view), table_(live::links_of(view)) {}

  void note(Counting counting) noexcept { table_.counting.set(static_cast<uint64_t>(counting)); }

  void open(live::Context context, int32_t size, bool one_node) noexcept;
  // A communicator is ready, and so is the one that was last opened with its size and place.
  void claim(uint64_t communicator, int32_t size, int32_t place) noexcept;
  void close(live::Context context) noexcept;
  // NCCL may unload the plugin when it frees a communicator that was never ready, and steps then go untold.
  void doubt_all() noexcept;

  Ticket find(const live::LinkRecord::Identity& identity) noexcept;
  // Null unless the ticket is good.
  [[nodiscard]] live::LinkRecord* record(Ticket ticket) const noexcept {
    const uint64_t slot = (ticket >> 2) % live::kLinks;
    return ticket >= kKeyPart && (table_.keys[slot].get() ^ ticket) < kKeyPart ? &table_.links[slot]
                                                                               : nullptr;
  }

 private:
  static constexpr uint64_t kKeyPart = uint64_t{live::kLinks}
                                       << 2;  // a ticket's bits from here are its key's

  [[nodiscard]] std::span<live::ContextRecord> contexts() const noexcept {
    return {table_.contexts, table_.contexts_used.get()};
  }
  void forget_links_unless_open(uint64_t hash) noexcept;

  live::View view_;
  live::LinkTable& table_;
  std::mutex mutex_;  // for the contexts
};

}  // namespace hangtrace
