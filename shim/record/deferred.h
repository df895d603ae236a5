// Work that a non-blocking communicator goes on with after the call has returned.
#pragma once

#include "shim/record/batch.h"

namespace hangtrace {

// Thread-safe.
class Deferred {
 public:
  explicit Deferred(Batch batch) : awaits_a_handle_(batch.awaits_a_handle()), batch_(std::move(batch)) {}

  // Gives a copy of the batch to each of its communicators.
  static void hold(const Batch& batch);
  static std::shared_ptr<Deferred> held_by(Communicator& communicator) {
    if (!communicator.has_deferred.load(std::memory_order_acquire)) return nullptr;
    const std::lock_guard lock(communicator.deferred_mutex);
    return communicator.deferred;
  }

  [[nodiscard]] bool awaits_a_handle() const noexcept { return awaits_a_handle_; }
  // The job is waiting for the whole batch, whichever of its communicators it asks.
  void note_polled();
  // The first call finishes the batch, and none returns before the closing marks are placed.
  void complete(Result result, const Completion& completion);

 private:
  bool awaits_a_handle_;
  std::mutex mutex_;
  Batch batch_;
};

}  // namespace hangtrace
