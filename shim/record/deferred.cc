#include "shim/record/deferred.h"

#include "dump/base/clock.h"

namespace hangtrace {

void Deferred::hold(const Batch& batch) {
  const auto deferred = std::make_shared<Deferred>(batch);
  batch.each_communicator([&](Communicator& communicator) {
    // A stand-in may still hold another handle's work, which nobody could complete after this.
    if (const auto earlier = communicator.stands_in ? held_by(communicator) : nullptr;
        earlier && earlier != deferred)
      earlier->complete(Result{}, {Completion::Kind::NextCall});
    const std::lock_guard lock(communicator.deferred_mutex);
    communicator.deferred = deferred;
    communicator.has_deferred = true;
  });
}

void Deferred::note_polled() {
  const uint64_t now = now_ns();
  const std::lock_guard lock(mutex_);
  batch_.each_communicator([&](const Communicator& holder) { holder.record->polled.set(now); });
}

void Deferred::complete(Result result, const Completion& completion) {
  const std::lock_guard lock(mutex_);
  std::vector<Communicator*> holders;
  batch_.each_communicator([&](Communicator& holder) { holders.push_back(&holder); });
  batch_.finish(result, completion);
  for (Communicator* holder : holders) {
    const std::lock_guard held(holder->deferred_mutex);
    if (holder->deferred.get() != this) continue;
    holder->deferred.reset();
    holder->has_deferred = false;
  }
}

}  // namespace hangtrace
