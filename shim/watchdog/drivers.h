// Follows the threads that drive the job: which of them wait for other ranks outside NCCL, and since when.
#pragma once

#include "dump/base/clock.h"
#include "dump/protocol/periods.h"
#include "shim/stacks/observer.h"
#include "shim/stacks/peer_waits.h"
#include "shim/watchdog/pulse.h"

namespace hangtrace {

// For one thread, which may block on /proc. It tells the mailbox. A thread that has not run is where it was,
// so most looks cost one reading of a clock.
class Drivers {
 public:
  Drivers(Pulse& pulse, Duration timeout) : pulse_(pulse), timeout_(timeout) {}

  // Returns how long to rest.
  Duration step();
  // Notes the waits that have ended, and nothing else.
  void check();

 private:
  struct Driver {
    uint32_t id = 0;
    std::optional<Duration> cpu_time;
    std::optional<uint32_t> call;  // the serial of one that is announced
    bool examined = false;         // since it last ran
    int misses = 0;                // looks that did not catch a polling thread asleep
    bool free = false;

    std::optional<PeerWait> wait;
    int32_t peer = -1;
    uint64_t origin = 0;
    uint64_t bytes_read = 0;
    Time since{};
    bool lasted = false;  // from one look to the next
  };

  void find_drivers();
  [[nodiscard]] static bool has_left(const Driver& driver);
  void look(Driver& driver, Time now, bool quiet);
  void examine(Driver& driver, Time now, bool ran);
  static void begin_afresh(Driver& driver, Time now);
  void tell(Time now);

  Pulse& pulse_;
  const Duration timeout_;
  live::Mailbox& mailbox_ = live::mailbox_of(pulse_.view());
  Observer observer_;
  std::array<Driver, std::extent_v<decltype(live::Mailbox::drivers)>> drivers_;
  Time next_look_ = time_now() + look_period(timeout_);
  uint64_t last_call_ = 0;
};

}  // namespace hangtrace
