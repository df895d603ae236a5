// Runs the protocol in a real process: it gives each step the time and the node, and does what the step asks.
#pragma once

#include <atomic>
#include <condition_variable>

#include "dump/protocol/contact.h"
#include "dump/protocol/protocol.h"
#include "shim/watchdog/actions.h"
#include "shim/watchdog/local_node.h"
#include "shim/watchdog/standstill.h"

namespace hangtrace {

// `step` and `finish` are for one thread, which may block in the exchange. The rest are for any.
class Participant {
 public:
  Participant(Pulse& pulse, const Standstill& standstill, Saver& saver, Exchange& exchange, Actions& actions,
              Duration timeout);

  // Returns how long to rest.
  Duration step();
  // Publishes the last dump. Returns whether that worked.
  bool finish();

  // Has a full dump published, and waits for that until `deadline`. `wake` rouses the participant's thread.
  void flush(Clock::time_point deadline, const std::function<void()>& wake);
  [[nodiscard]] Contact contact() const noexcept;
  [[nodiscard]] bool reaches_the_exchange() const noexcept;
  [[nodiscard]] Periods periods() const noexcept { return {timeout_, ranks_}; }
  [[nodiscard]] Neighbours& neighbours() noexcept { return neighbours_; }

 private:
  void look();
  void tell(const Output& out);
  Output take_step();

  Pulse& pulse_;
  const Standstill& standstill_;
  Saver& saver_;
  live::Mailbox& mailbox_;
  Exchange& exchange_;
  Actions& actions_;
  const Duration timeout_;
  Neighbours neighbours_;
  LocalNode node_;
  Protocol protocol_;

  Input input_;
  bool rested_ = true;
  uint64_t wake_calls_ = 0;
  Time counted_oom_kills_ = kLongAgo;
  std::atomic<int32_t> ranks_{0};
  std::mutex flush_mutex_;
  std::condition_variable flush_done_;
  std::atomic<uint64_t> flush_wanted_{0};
  std::atomic<uint64_t> flushed_{0};
};

}  // namespace hangtrace
