#include "shim/watchdog/publisher.h"

#include "shim/stacks/threads.h"

namespace hangtrace {
namespace {

constexpr Duration kCpuWindow = std::chrono::milliseconds(250);

}  // namespace

Snapshot Publisher::with_stacks() {
  exchange_.pause();
  Snapshot snapshot = pulse_.snapshot(live::Depth::Full);
  add_threads(snapshot, std::min(timeout_ / 32, kCpuWindow));
  return snapshot;
}

void Publisher::forget_stacks_after_a_call() {
  const uint64_t last_call = pulse_.header().last_id.get();
  if (std::exchange(last_call_, last_call) == last_call) return;
  still_since_ = Clock::now();
  still_.reset();
}

void Publisher::watch_for_stillness(bool alone) {
  forget_stacks_after_a_call();
  if (!alone) still_.reset();
  if (alone && Clock::now() - still_since_ >= timeout_ - timeout_ / 8) take_stacks_now();
}

void Publisher::take_stacks_now() {
  forget_stacks_after_a_call();
  if (!still_) still_ = with_stacks();
}

bool Publisher::beat(Snapshot own) {
  if (still_) {
    Snapshot state = pulse_.snapshot(live::Depth::State);
    forget_stacks_after_a_call();
    // The history refers to channels by their index.
    if (still_ && still_->channels.size() == state.channels.size()) {
      state.sightings = std::move(own.sightings);
      state.activity = still_->activity;
      state.detail = still_->detail;
      own = std::move(state);
    }
  }
  own.cut_off = arrives_ == false;
  arrives_ = exchange_.put(own);
  if (arrives()) last_success_ = Clock::now();
  return arrives();
}

bool Publisher::beat_in_full(std::vector<Sighting> sightings) {
  Snapshot own = pulse_.snapshot(live::Depth::Full);
  own.sightings = std::move(sightings);
  return beat(std::move(own));
}

bool Publisher::save(uint32_t round, std::vector<Sighting> sightings) {
  Snapshot snapshot = with_stacks();
  snapshot.round = round;
  snapshot.sightings = std::move(sightings);
  if (!exchange_.put(snapshot)) return false;
  saved_round_ = round;
  return true;
}

}  // namespace hangtrace
