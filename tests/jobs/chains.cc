// Jobs whose first JOB_RING ranks each meet the previous one and then the next, before all ranks reduce.
// The ring is a cycle of waits, which a late culprit turns into a chain.
//
// JOB_WAIT says where a rank waits for its first meeting: on the "host", with later work queued behind it
// on the "stream", or in NCCL, which has yet to "connect" the ranks.
#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

int ring_size() { return std::stoi(option("RING")); }

template <class Previous, class Next>
void relay(const Rank& self, Previous meet_previous, Next meet_next) {
  self.warm_up();
  self.load_batch();
  if (self.rank < ring_size()) {
    meet_previous();
    if (option("WAIT") == "host") self.synchronize();
    meet_next();
  }
  self.all_reduce();
  self.synchronize();
}

void relay_through_sends(const Rank& self) {
  const int previous = (self.rank + ring_size() - 1) % ring_size();
  const int next = (self.rank + 1) % ring_size();
  const auto receive = [&] {
    check(ncclRecv(self.output, kCount, ncclFloat32, previous, self.comm, self.stream));
  };
  const auto send = [&] { check(ncclSend(self.input, kCount, ncclFloat32, next, self.comm, self.stream)); };
  if (self.rank < ring_size() && option("WAIT") != "connect") {
    check(ncclGroupStart());
    receive();
    send();
    check(ncclGroupEnd());
  }
  relay(self, receive, send);
}

// Each pair of neighbours has a communicator.
void relay_through_communicators(const Rank& self) {
  Rank with_previous = self;
  Rank with_next = self;
  for (int first = 0; first < ring_size(); ++first) {
    const int second = (first + 1) % ring_size();
    const int color = self.rank == first || self.rank == second ? 0 : NCCL_SPLIT_NOCOLOR;
    Rank pair = self;
    check(ncclCommSplit(self.comm, color, self.rank, &pair.comm, nullptr));
    if (self.rank == first) with_next = pair;
    if (self.rank == second) with_previous = pair;
    if (color == 0 && option("WAIT") != "connect") pair.all_reduce();
    self.synchronize();
  }
  relay(self, [&] { with_previous.all_reduce(); }, [&] { with_next.all_reduce(); });
}

}  // namespace

Jobs chain_jobs() {
  return {
      {"relay_through_sends", relay_through_sends},
      {"relay_through_communicators", relay_through_communicators},
  };
}

}  // namespace hangtrace::jobs
