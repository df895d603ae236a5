// Jobs in which the culprit goes wrong after "start".
#include <bit>

#include "tests/jobs/kit.h"
#include "tests/sim/controls.h"

namespace hangtrace::jobs {
namespace {

// The culprit is late in each of two steps, for as long as its input is withheld.
void late_rank(const Rank& self) {
  self.warm_up();
  for (int step = 0; step < 2; ++step) {
    self.load_batch();
    self.all_reduce();
    self.say_result("AllReduce");
    wait_at("end_of_step");
  }
  check(ncclCommDestroy(self.comm));
}

// The others block on the host, where NCCL connects them.
void late_for_the_first_operation(const Rank& self) {
  wait_at("start");
  self.load_batch();
  self.all_reduce();
  self.synchronize();
}

void waiters_blocked_in_free(const Rank& self) {
  self.warm_up();
  self.load_batch();
  self.all_reduce();
  check(cuMemFree(std::bit_cast<CUdeviceptr>(self.input)));
}

void waiters_blocked_on_a_full_queue(const Rank& self) {
  self.warm_up();
  self.load_batch();
  for (int step = 0; step < 5000; ++step) self.all_reduce();
  self.synchronize();
}

void one_step_short(const Rank& self) {
  self.warm_up();
  for (int step = self.culprit ? 1 : 0; step < 4; ++step) {
    self.all_reduce();
    self.synchronize();
  }
}

void exit_with_an_operation_stuck(const Rank& self) {
  self.warm_up();
  self.load_batch();
  self.all_reduce();
}

void late_for_a_ring_exchange(const Rank& self) {
  const auto exchange = [&] {
    check(ncclGroupStart());
    self.pass_along_ring();
    self.await(ncclGroupEnd());
    self.synchronize();
  };
  exchange();
  wait_at("start");
  self.load_batch();
  exchange();
}

void group_left_open(const Rank& self) {
  self.warm_up();
  check(ncclGroupStart());
  self.all_reduce();
  self.load_batch();
  check(ncclGroupEnd());
  self.synchronize();
}

void different_operation(const Rank& self) {
  self.warm_up();
  if (self.culprit) {
    self.await(ncclBroadcast(self.input, self.output, kCount, ncclFloat32, 0, self.comm, self.stream));
  } else {
    self.all_reduce();
  }
  self.synchronize();
}

void stalled_stream(const Rank& self) {
  self.warm_up();
  if (self.culprit) stall(self.stream);
  self.all_reduce();
  self.synchronize();
}

void stalled_second_stream_of_a_group(const Rank& self) {
  Rank side = self;
  side.stream = new_stream();
  self.warm_up();
  if (self.culprit) stall(side.stream);
  check(ncclGroupStart());
  self.all_reduce();
  side.all_reduce();
  check(ncclGroupEnd());
  self.synchronize();
}

void stopped_network(const Rank& self) {
  require_simulation();
  self.warm_up();
  sim_stop_network(self.culprit);
  self.all_reduce();
  self.synchronize();
}

}  // namespace

Jobs faulty_jobs() {
  return {
      {"late_rank", late_rank},
      {"late_for_the_first_operation", late_for_the_first_operation},
      {"waiters_blocked_in_free", waiters_blocked_in_free},
      {"waiters_blocked_on_a_full_queue", waiters_blocked_on_a_full_queue},
      {"one_step_short", one_step_short},
      {"exit_with_an_operation_stuck", exit_with_an_operation_stuck},
      {"late_for_a_ring_exchange", late_for_a_ring_exchange},
      {"group_left_open", group_left_open},
      {"different_operation", different_operation},
      {"stalled_stream", stalled_stream},
      {"stalled_second_stream_of_a_group", stalled_second_stream_of_a_group},
      {"stopped_network", stopped_network},
  };
}

}  // namespace hangtrace::jobs
