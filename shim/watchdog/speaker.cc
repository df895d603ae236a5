#include "shim/watchdog/speaker.h"

#include "dump/analysis/limits.h"
#include "dump/report/stuck_line.h"
#include "shim/output.h"

namespace hangtrace {

using namespace std::chrono_literals;

bool Speaker::step(Contact contact) {
  if (Clock::now() < next_check_) return false;
  const Duration patience = timeout_ + 2 * stale_after(timeout_) + 2s;
  const Snapshot own = pulse_.snapshot(live::Depth::Summary);
  const Operation* wait = longest_wait(own);
  const Duration waited = wait != nullptr ? wait->waited : Duration{};
  next_check_ = Clock::now() + std::max(patience - waited, timeout_ / 4);
  if (waited < patience || contact == Contact::Reported || spoken_of_ == combine(wait->id, wait->position))
    return false;
  spoken_of_ = combine(wait->id, wait->position);
  const Snapshot full = pulse_.snapshot(live::Depth::Full);
  const Operation* still = longest_wait(full);
  if (still != nullptr) print(stuck_line(full, *still));
  return still != nullptr;
}

}  // namespace hangtrace
