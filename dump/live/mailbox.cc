#include "dump/live/mailbox.h"

#include <sys/wait.h>

namespace hangtrace::live {

void read_mailbox(const Mailbox& mailbox, Snapshot& snapshot) {
  const auto time_in = [](const Word& word) {
    return Duration(static_cast<int64_t>(word.get() % (uint64_t{3} << 60)));
  };
  for (const auto& usual : mailbox.usual_waits) {
    if (usual.longest.get() != 0)
      snapshot.usual_waits.push_back({usual.origin.get(), time_in(usual.longest)});
  }
  if (snapshot.given_up.waited == Duration{}) {
    snapshot.given_up = {static_cast<Call>(mailbox.given_up.call.get()), mailbox.given_up.position.get(),
                         time_in(mailbox.given_up.waited)};
  }
  if (!snapshot.gone) return;
  snapshot.died = time_in(mailbox.died);
  const auto status = static_cast<int>(mailbox.wait_status.get());
  snapshot.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  snapshot.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  snapshot.out_of_memory = static_cast<OutOfMemory>(mailbox.out_of_memory.get());
}

}  // namespace hangtrace::live
