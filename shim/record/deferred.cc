#include "shim/record/deferred.h"

#include "shim/clock.h"

namespace hangtrace {

void Deferred::hold(const Batch& batch) {
  const auto deferred = std::make_shared<Deferred>(batch);
  batch.each_communicator([&](Communicator& communicator) {
    const std::lock_guard lock(communicator.deferred_mutex);
    communicator.deferred = deferred;
    communicator.has_deferred = true;
  });
}

std::shared_ptr<Deferred> Deferred::held_by(Communicator& communicator) {
  const std::lock_guard lock(communicator.deferred_mutex);
  return communicator.deferred;
}

void Deferred::note_polled(Communicator& communicator) {
  const std::shared_ptr<Deferred> deferred = held_by(communicator);
  if (!deferred) return;
  const uint64_t now = now_ns();
  const std::lock_guard lock(deferred->mutex_);
  deferred->batch_.each_communicator([&](const Communicator& holder) { holder.record->polled.set(now); });
}

void Deferred::complete_held(Communicator& communicator, int result, bool heard) {
  const std::shared_ptr<Deferred> deferred = held_by(communicator);
  if (!deferred) return;
  const std::lock_guard lock(deferred->mutex_);
  std::vector<Communicator*> holders;
  deferred->batch_.each_communicator([&](Communicator& holder) { holders.push_back(&holder); });
  deferred->batch_.finish(result, false, heard);
  for (Communicator* holder : holders) {
    const std::lock_guard held(holder->deferred_mutex);
    if (holder->deferred != deferred) continue;
    holder->deferred.reset();
    holder->has_deferred = false;
  }
}

}  // namespace hangtrace
