// Speaks for this process alone when no reporter does: the exchange may be what hung.
#pragma once

#include "shim/clock.h"
#include "shim/watchdog/contact.h"
#include "shim/watchdog/pulse.h"

namespace hangtrace {

// For one thread. Touches only the live file and standard error.
class Speaker {
 public:
  Speaker(Pulse& pulse, Duration timeout) : pulse_(pulse), timeout_(timeout) {}

  // Called with every pulse. Returns whether it has just printed that this process is stuck.
  bool step(Contact contact);

 private:
  Pulse& pulse_;
  Duration timeout_;
  Clock::time_point next_check_;
  uint64_t spoken_of_ = 0;  // the last wait that it printed
};

}  // namespace hangtrace
