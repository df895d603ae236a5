// Work that a non-blocking communicator goes on with after the call has returned.
#pragma once

#include "shim/record/batch.h"

namespace hangtrace {

class Deferred {
 public:
  explicit Deferred(Batch batch) : batch_(std::move(batch)) {}

  // Gives a copy of the batch to each of its communicators.
  static void hold(const Batch& batch);

  // Finishes the communicator's deferred batch, if it has one. Any thread may call it, and none returns
  // before the closing marks are placed. `heard` says that NCCL itself has reported `result`.
  static void complete(Communicator& communicator, int result, bool heard) {
    if (communicator.has_deferred.load(std::memory_order_acquire)) complete_held(communicator, result, heard);
  }

  // The job is waiting for the whole batch, whichever of its communicators it asks.
  static void note_polled(Communicator& communicator);

 private:
  static std::shared_ptr<Deferred> held_by(Communicator& communicator);
  static void complete_held(Communicator& communicator, int result, bool heard);

  std::mutex mutex_;
  Batch batch_;
};

}  // namespace hangtrace
