// One thread's view of NCCL: how deep in groups it is, and what it has called in them.
#pragma once

#include "shim/record/batch.h"

namespace hangtrace {

class Recorder {
 public:
  Recorder(Books& books, uint32_t thread) : books_(books), batch_(books, thread) {}

  // Around the real call. `depth` is the thread's depth in groups once the call has taken effect.
  void before(const Request& request, const Caller& caller, int depth);
  void after(const Request& request, int result, int depth);

 private:
  Communicator* find(const Request& request);
  void note_abort(Communicator& communicator);
  void note_poll(Communicator& communicator, int answer);

  Books& books_;
  Batch batch_;
  // From before the real call to after it.
  Communicator* communicator_ = nullptr;
  std::shared_ptr<Deferred> deferred_;
  bool aborting_ = false;
};

}  // namespace hangtrace
