// Notices when the process has long waited or done nothing, and remembers the waits that it came back from.
#pragma once

#include <atomic>

#include "dump/protocol/periods.h"
#include "shim/watchdog/pulse.h"

namespace hangtrace {

// For the pulse's thread, except `count`. A snapshot reads every channel, so it takes few.
class Standstill {
 public:
  Standstill(Pulse& pulse, Duration timeout) : pulse_(pulse), timeout_(timeout) {}

  // Returns whether one has begun or ended, which peers should hear of soon.
  bool step();
  // Of those that have begun.
  [[nodiscard]] uint64_t count() const noexcept { return count_; }

 private:
  struct LongWait {
    uint64_t key = 0;
    uint64_t origin = 0;
    Time began{};
    bool outside = false;  // Drivers notes those as usual
  };

  // Returns whether the long waits have changed.
  bool look(Time now);
  void begin(Time now);

  Pulse& pulse_;
  const Duration timeout_;
  live::Mailbox& mailbox_ = live::mailbox_of(pulse_.view());
  std::atomic<uint64_t> count_{0};
  Time began_ = kLongAgo;

  uint64_t progress_ = 0;
  uint64_t last_call_ = 0;
  uint64_t channels_ = 0;
  uint64_t outside_changes_ = 0;
  Time moved_ = kNever;
  Time called_ = kNever;
  bool still_ = false;

  std::vector<LongWait> waits_;
  Time looked_ = kLongAgo;
  Time next_look_ = kNever;
};

}  // namespace hangtrace
