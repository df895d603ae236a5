// Jobs in which nothing goes wrong.
#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

void every_collective(const Rank& self) {
  const float* input = self.input;
  float* output = self.output;
  const int root = self.ranks - 1;
  self.all_reduce();
  self.say_result("AllReduce");
  check(ncclBroadcast(input, output, kCount, ncclFloat32, root, self.comm, self.stream));
  self.say_result("Broadcast");
  check(ncclReduce(input, output, kCount, ncclFloat32, ncclProd, 0, self.comm, self.stream));
  self.say_result("Reduce");
  check(ncclBcast(output, kCount, ncclFloat32, 0, self.comm, self.stream));
  self.say_result("Bcast");
  check(ncclAllGather(input, output, kCount, ncclFloat32, self.comm, self.stream));
  self.say_result("AllGather");
  check(ncclReduceScatter(input, output, kCount, ncclFloat32, ncclMax, self.comm, self.stream));
  self.say_result("ReduceScatter");
#if NCCL_VERSION_CODE >= 22800
  check(ncclAlltoAll(input, output, kCount, ncclFloat32, self.comm, self.stream));
  self.say_result("AlltoAll");
  check(ncclScatter(input, output, kCount, ncclFloat32, root, self.comm, self.stream));
  self.say_result("Scatter");
  check(ncclGather(input, output, kCount, ncclFloat32, root, self.comm, self.stream));
  self.say_result("Gather");
#endif
}

// One rank alone may make these.
void calls_that_take_no_position(const Rank& self) {
  check(ncclAllReduce(self.input, self.output, 0, ncclFloat32, ncclSum, self.comm, self.stream));
  const int no_such_root = self.ranks;
  const int rejected = ncclBcast(self.output, kCount, ncclFloat32, no_such_root, self.comm, self.stream);
  say("rejected with " + std::to_string(rejected));
}

void halves(const Rank& self) {
  Rank half = self;
  check(ncclCommSplit(self.comm, self.rank % 2, self.rank, &half.comm, nullptr));
  half.all_reduce();
  half.say_result("half");
  check(ncclCommDestroy(half.comm));
}

void tour(const Rank& self) {
  self.warm_up();
  if (self.rank == 0) calls_that_take_no_position(self);
  every_collective(self);
  check(ncclGroupStart());
  self.pass_along_ring();
  check(ncclGroupEnd());
  self.say_result("ring");
  halves(self);
  check(ncclCommFinalize(self.comm));
  check(ncclCommDestroy(self.comm));
}

// More operations than the launch queue holds, and than a rank remembers by default.
void burst(const Rank& self) {
  self.warm_up();
  for (int step = 0; step < 10'000; ++step) self.all_reduce();
  self.say_result("AllReduce");
  check(ncclCommDestroy(self.comm));
}

void nested_groups_on_two_streams(const Rank& self) {
  Rank side = self;
  side.stream = new_stream();
  side.output = self.output + kCount;
  self.warm_up();
  for (int step = 0; step < 20; ++step) {
    check(ncclGroupStart());
    self.all_reduce();
    check(ncclGroupStart());
    side.pass_along_ring();
    check(ncclGroupEnd());
    check(ncclGroupEnd());
  }
  self.say_result("AllReduce");
  side.say_result("ring");
  check(ncclCommDestroy(self.comm));
}

void idle(const Rank& self) {
  self.warm_up();
  wait_at("request");
  self.all_reduce();
  self.say_result("AllReduce");
  check(ncclCommDestroy(self.comm));
}

void no_clean_up(const Rank& self) {
  self.warm_up();
  self.all_reduce();
  self.say_result("AllReduce");
}

}  // namespace

Jobs healthy_jobs() {
  return {
      {"tour", tour},
      {"burst", burst},
      {"nested_groups_on_two_streams", nested_groups_on_two_streams},
      {"idle", idle},
      {"no_clean_up", no_clean_up},
  };
}

}  // namespace hangtrace::jobs
