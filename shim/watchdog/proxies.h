// Notes when each link's counts last changed, and when its proxy's thread last ran.
#pragma once

#include "dump/live/links.h"
#include "dump/protocol/periods.h"

namespace hangtrace {

// For one thread, which may block on /proc.
class Proxies {
 public:
  Proxies(live::View view, Duration timeout) : table_(live::links_of(view)), timeout_(timeout) {}

  // Does nothing more than once in a look_period.
  void look();

 private:
  live::LinkTable& table_;
  const Duration timeout_;
  Time next_look_ = kLongAgo;
};

}  // namespace hangtrace
