// Jobs under SIM_NETWORK whose network goes wrong after "start". JOB_CUTS has the links that break,
// as in "1>2 3>2" with the sender's place and the receiver's rank. JOB_FAULT is what befalls the culprit:
// "stop" or "exit" for its proxy, and "stall" inside its node.
#include <sstream>

#include "tests/jobs/kit.h"
#include "tests/sim/controls.h"

namespace hangtrace::jobs {
namespace {

void go_wrong(const Rank& self) {
  if (option("CUTS").empty() && option("FAULT").empty()) return;
  require_simulation();
  std::istringstream cuts(option("CUTS"));
  char arrow = 0;
  for (int from = 0, to = 0; cuts >> from >> arrow >> to;) {
    if (to == self.rank) sim_cut_link(from);
  }
  if (!self.culprit) return;
  if (option("FAULT") == "stop") sim_set_proxy(SimProxy::Stops);
  if (option("FAULT") == "exit") sim_set_proxy(SimProxy::Exits);
  sim_stop_network(option("FAULT") == "stall");
}

void twice(const Rank& self, const std::function<void()>& work) {
  work();
  self.synchronize();
  wait_at("start");
  go_wrong(self);
  work();
  self.synchronize();
  check(ncclCommDestroy(self.comm));
}

void links_of_a_ring(const Rank& self) {
  twice(self, [&] { self.all_reduce(); });
}

void links_of_an_all_to_all(const Rank& self) {
  twice(self, [&] {
    check(ncclGroupStart());
    for (int peer = 0; peer < self.ranks; ++peer) {
      check(ncclSend(self.input, kCount, ncclFloat32, peer, self.comm, self.stream));
      check(ncclRecv(self.output + peer * kCount, kCount, ncclFloat32, peer, self.comm, self.stream));
    }
    self.await(ncclGroupEnd());
  });
}

// Its places run the other way round, and others of the same size came before it.
void links_of_a_later_communicator(const Rank& self) {
  Rank part = self;
  for (int round = 0; round < 3; ++round) {
    if (round != 0) check(ncclCommDestroy(part.comm));
    self.await(ncclCommSplit(self.comm, 0, -self.rank, &part.comm, nullptr));
    part.all_reduce();
    self.all_reduce();
    self.synchronize();
  }
  links_of_a_ring(part);
}

}  // namespace

Jobs link_jobs() {
  return {
      {"links_of_a_ring", links_of_a_ring},
      {"links_of_an_all_to_all", links_of_an_all_to_all},
      {"links_of_a_later_communicator", links_of_a_later_communicator},
  };
}

}  // namespace hangtrace::jobs
