#include "shim/watchdog/standstill.h"

#include <utility>

#include "dump/base/clock.h"

namespace hangtrace {

// A wait and the stillness that comes with it are one standstill.
void Standstill::begin(Time now) {
  if (now - began_ < settled_after(timeout_) / 2) return;
  began_ = now;
  ++count_;
}

bool Standstill::look(Time now) {
  const Snapshot own = pulse_.snapshot(live::Depth::State);
  looked_ = now;
  next_look_ = kNever;
  mailbox_.given_up.call.set(static_cast<uint64_t>(own.given_up.call));
  mailbox_.given_up.position.set(own.given_up.position);
  const auto given_up = static_cast<uint64_t>(own.given_up.waited.count());
  const bool has_given_up = given_up != mailbox_.given_up.waited.get();
  mailbox_.given_up.waited.set(given_up);

  std::vector<LongWait> waits;
  for (const Operation& operation : own.pending) {
    const Time began = own.pulse - operation.waited;
    if (operation.stopped()) continue;
    if (operation.waited >= settled_after(timeout_)) {
      waits.push_back(
          {combine(operation.id, operation.position), operation.origin, began, operation.is_outside()});
    } else {
      next_look_ = std::min(next_look_, began + settled_after(timeout_));
    }
  }
  const auto lacks = [](const std::vector<LongWait>& list, const LongWait& wait) {
    return std::ranges::count(list, wait.key, &LongWait::key) == 0;
  };
  bool changed = has_given_up;
  for (const LongWait& wait : waits_) {
    if (!lacks(waits, wait)) continue;
    changed = true;
    // Time in which the whole process stood still is nobody's wait.
    const bool was_stopped = static_cast<int64_t>(pulse_.header().resumed.get()) > wait.began.count() + 1;
    if (!has_given_up && !was_stopped && !wait.outside)
      live::note_usual_wait(mailbox_, wait.origin, own.pulse - wait.began);
  }
  const bool is_new = std::ranges::any_of(waits, [&](const LongWait& wait) { return lacks(waits_, wait); });
  if (is_new || has_given_up) begin(now);
  waits_ = std::move(waits);
  return changed || is_new;
}

bool Standstill::step() {
  const Time now = time_now();
  const Duration patience = settled_after(timeout_);
  bool news = false;
  // Its last heartbeat may say that it has long made no call.
  if (std::exchange(last_call_, pulse_.header().last_id.get()) != last_call_)
    news = now - std::exchange(called_, now) >= patience;
  // A wait outside NCCL has lasted when it is first seen, and changes who is to blame.
  if (std::exchange(outside_changes_, mailbox_.outside_changes.get()) != outside_changes_) {
    next_look_ = now;
    news = news || still_;
  }
  if (std::exchange(progress_, pulse_.progress()) != progress_) {
    moved_ = now;
    // An abort opens a channel.
    const bool may_have_given_up = std::exchange(channels_, pulse_.header().channels.get()) != channels_;
    const Duration rest = still_              ? Duration{}
                          : may_have_given_up ? pulse_period(timeout_) * 2
                          : waits_.empty()    ? patience
                                              : patience / 4;
    next_look_ = std::min(next_look_, looked_ + rest);
    still_ = false;
  } else if (!still_ && now - moved_ >= patience) {
    still_ = news = true;
    begin(now);
  }
  return (now >= next_look_ && look(now)) || news;
}

}  // namespace hangtrace
