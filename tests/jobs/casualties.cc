// Jobs in which a rank, its GPU or the network fails, and what the other ranks then do.
#include <stdexcept>

#include "tests/jobs/kit.h"
#include "tests/sim/controls.h"

namespace hangtrace::jobs {
namespace {

// What a framework does about an operation that it no longer expects to finish.
[[noreturn]] void give_up(const Rank& self) {
  wait_at("give_up");
  check(ncclCommAbort(self.comm));
  throw std::runtime_error("gave up");
}

void learn_of_a_remote_error(const Rank& self) {
  sim_set_async_error(self.comm, option("ERROR") == "usage" ? ncclInvalidUsage : ncclRemoteError);
  ncclResult_t error = ncclSuccess;
  check(ncclCommGetAsyncError(self.comm, &error));
}

// JOB_EXIT: the culprit goes by "return", by "destroy" and return, or with an "error".
void early_exit(const Rank& self) {
  self.warm_up();
  if (self.culprit) {
    if (option("EXIT") == "error") throw std::runtime_error("out of data");
    if (option("EXIT") == "destroy") check(ncclCommDestroy(self.comm));
    return;
  }
  self.all_reduce();
  self.synchronize();
}

void waiters_give_up(const Rank& self) {
  self.warm_up();
  self.load_batch();
  self.all_reduce();
  give_up(self);
}

// For a test that kills one rank at "request".
void error_after_a_death(const Rank& self) {
  require_simulation();
  self.warm_up();
  wait_at("request");
  self.all_reduce();
  learn_of_a_remote_error(self);
  give_up(self);
}

void error_in_the_network(const Rank& self) {
  require_simulation();
  self.warm_up();
  sim_stop_network(true);
  self.all_reduce();
  wait_at("error");
  learn_of_a_remote_error(self);
  give_up(self);
}

void network_that_never_worked(const Rank& self) {
  require_simulation();
  wait_at("start");
  sim_stop_network(true);
  self.all_reduce();
  self.synchronize();
}

// JOB_FAULT: the culprit's GPU faults "before" its call, or "after" it in work that is ahead on the stream.
void gpu_fault(const Rank& self) {
  require_simulation();
  self.warm_up();
  if (!self.culprit) {
    self.all_reduce();
    self.synchronize();
    return;
  }
  const bool before = option("FAULT") == "before";
  if (before) {
    sim_fault_device(self.rank);
  } else {
    stall(self.stream);
  }
  const int result =
      ncclAllReduce(self.input, self.output, kCount, ncclFloat32, ncclSum, self.comm, self.stream);
  say("called with " + std::to_string(result));
  if (!before) sim_fault_device(self.rank);
  wait_at("synchronize");
  self.synchronize();
}

}  // namespace

Jobs casualty_jobs() {
  return {
      {"early_exit", early_exit},
      {"waiters_give_up", waiters_give_up},
      {"error_after_a_death", error_after_a_death},
      {"error_in_the_network", error_in_the_network},
      {"network_that_never_worked", network_that_never_worked},
      {"gpu_fault", gpu_fault},
  };
}

}  // namespace hangtrace::jobs
