// Records one thread's calls, whichever library they go to.
#pragma once

#include "shim/record/abort.h"
#include "shim/record/batch.h"
#include "shim/stacks/python_context.h"

namespace hangtrace {

// For that thread alone. It waits only for short locks, for CUDA, and with a bound for the last dump. It
// throws std::bad_alloc and nothing else.
class Recorder {
 public:
  Recorder(Records& records, uint32_t thread) : records_(records), batch_(records, thread) {}

  // Around the real call. `depth` is the thread's depth in groups once the call has taken effect.
  void before(const Request& request, const Caller& caller, int depth);
  void after(const Request& request, Result result, int depth);

 private:
  Communicator* find(const Request& request);

  void note_poll(Communicator& communicator, Result answer);

  Records& records_;
  Batch batch_;
  python::CallerContext context_;
  // From before the real call to after it.
  Communicator* communicator_ = nullptr;
  std::shared_ptr<Deferred> deferred_;
  Abort abort_{records_};
};

}  // namespace hangtrace
