// What an abort does to the records. Operations that it ends look finished, so what is known of them is
// frozen before the call.
#pragma once

#include "shim/record/records.h"

namespace hangtrace {

// For one thread, which need not own any communicator. It takes no lock and never blocks.
class Abort {
 public:
  explicit Abort(Records& records) : records_(records) {}

  // The communicators that share resources with this one are aborted too. Revoke and Shrink are not
  // `for_good`: they leave those usable that had nothing to end.
  void begin(Communicator& communicator, bool for_good);
  // Takes it all back if the library has rejected the call. Does nothing if none has begun.
  void finish(Result result) noexcept;

 private:
  void freeze(Communicator& communicator);

  Records& records_;
  std::vector<std::pair<Communicator*, MemberState>> frozen_;  // each with the state that it had
};

}  // namespace hangtrace
