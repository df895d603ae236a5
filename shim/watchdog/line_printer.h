// Speaks for this process alone when no reporter does: the exchange may be what hung.
#pragma once

#include "dump/base/clock.h"
#include "dump/protocol/contact.h"
#include "shim/watchdog/line_rules.h"
#include "shim/watchdog/pulse.h"

namespace hangtrace {

// For one thread. Touches only the live file and standard error.
class LinePrinter {
 public:
  LinePrinter(Pulse& pulse, Duration timeout) : pulse_(pulse), timeout_(timeout), rules_(timeout) {}

  // Called with every pulse. Returns whether it has just printed that this process is stuck.
  bool step(Contact contact);
  // At exit. Takes back a line that is no longer true, and prints no other.
  void finish();

 private:
  bool speak(Contact contact);

  Pulse& pulse_;
  Duration timeout_;
  LineRules rules_;
  Clock::time_point looked_;
  Contact contact_ = Contact::Good;  // at the last look
};

}  // namespace hangtrace
