#include "shim/watchdog/line_printer.h"

#include <algorithm>

#include "dump/log/lines.h"
#include "shim/base/output.h"

namespace hangtrace {

bool LinePrinter::step(Contact contact) {
  // The rest that was chosen while the exchange worked is too long once it has broken.
  const bool broke = contact == Contact::Broken && contact_ != Contact::Broken;
  if (Clock::now() - looked_ < (broke ? std::min(rules_.rest(), timeout_ / 16) : rules_.rest())) return false;
  looked_ = Clock::now();
  contact_ = contact;
  return speak(contact);
}

void LinePrinter::finish() {
  if (rules_.has_spoken()) speak(Contact::Reported);
}

bool LinePrinter::speak(Contact contact) {
  // A line needs the costlier snapshot, and has to be true of that one.
  LineRules trial = rules_;
  if (trial.look(pulse_.snapshot(live::Depth::State), contact) == Statement::Nothing) {
    rules_ = trial;
    return false;
  }
  const Snapshot own = pulse_.snapshot(live::Depth::Full);
  switch (const Statement statement = rules_.look(own, contact)) {
    case Statement::Stuck:
    case Statement::StuckAndBusy:
      print(stuck_line(own, *own.longest_wait(), statement == Statement::StuckAndBusy));
      return true;
    case Statement::Idle:
      print(idle_line(own, rules_.still_for()));
      break;
    case Statement::Resumed:
      print(resumed_line(own));
      break;
    case Statement::Nothing:
      break;
  }
  return false;
}

}  // namespace hangtrace
