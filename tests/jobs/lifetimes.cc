// Jobs that create and end communicators. The culprit is late for the call that names the job; with none
// the job is healthy.
#include <chrono>

#include "tests/jobs/kit.h"
#include "tests/sim/nccl/api.h"

// Releases before 2.29 lack these.
#pragma weak ncclCommGetUniqueId
#pragma weak ncclCommGrow

namespace hangtrace::jobs {
namespace {

void use_and_destroy(const Rank& member) {
  member.all_reduce();
  member.say_result("AllReduce");
  check(ncclCommDestroy(member.comm));
}

// Ranks that take no part stay until here, so that the job hangs with all of them alive.
void end(const Rank& self) {
  wait_at("end");
  check(ncclCommDestroy(self.comm));
}

// A non-blocking call may return success while its communicator is still in progress.
void settle(const Rank& self, ncclResult_t result) {
  self.await(result);
  self.await(ncclInProgress);
}

void init(const Rank& self) {
  wait_at("start");
  self.load_batch();
  const Rank member = self.join();
  member.all_reduce();
  member.say_result("AllReduce");
  end(member);
}

void second_init(const Rank& self) {
  self.warm_up();
  self.load_batch();
  use_and_destroy(self.join("second"));
  end(self);
}

// The last rank has no colour.
void split(const Rank& self) {
  self.warm_up();
  self.load_batch();
  const bool member = self.rank != self.ranks - 1;
  Rank child = self;
  settle(self, ncclCommSplit(self.comm, member ? 0 : NCCL_SPLIT_NOCOLOR, self.rank, &child.comm, nullptr));
  if (member) {
    settle(child, ncclSuccess);
    use_and_destroy(child);
  }
  end(self);
}

// Rank 0 is excluded, so every member's rank changes.
void shrink(const Rank& self) {
  self.warm_up();
  self.load_batch();
  int excluded = 0;
  if (self.rank != excluded) {
    Rank child = self;
    settle(self, ncclCommShrink(self.comm, &excluded, 1, &child.comm, nullptr, NCCL_SHRINK_DEFAULT));
    use_and_destroy(child);
  }
  end(self);
}

// The last rank is the newcomer.
void grow(const Rank& self) {
  require_simulation();
  const bool newcomer = self.rank == self.ranks - 1;
  Rank old = self;
  --old.ranks;
  if (!newcomer) old = old.join();
  if (self.rank == 0) {
    ncclUniqueId id{};
    check(ncclCommGetUniqueId(old.comm, &id));
    publish_id("grown", id);
  }
  const ncclUniqueId id = fetch_id("grown");
  wait_at("start");
  self.load_batch();
  Rank grown = self;
  const bool holds_id = newcomer || self.rank == 0;
  check(ncclCommGrow(old.comm, self.ranks, holds_id ? &id : nullptr, newcomer ? self.rank : -1, &grown.comm,
                     nullptr));
  grown.all_reduce();
  grown.say_result("AllReduce");
  end(grown);
}

void window_register(const Rank& self) {
  self.warm_up();
  self.load_batch();
  ncclWindow_t window = nullptr;
  self.await(ncclCommWindowRegister(self.comm, self.output, kCount * sizeof(float), &window, 0));
  check(ncclCommWindowDeregister(self.comm, window));
  end(self);
}

void finalize(const Rank& self) {
  self.warm_up();
  self.load_batch();
  self.await(ncclCommFinalize(self.comm));
  end(self);
}

void destroy(const Rank& self) {
  self.warm_up();
  self.load_batch();
  check(ncclCommDestroy(self.comm));
  wait_at("end");
}

void destroy_behind_an_operation(const Rank& self) {
  self.warm_up();
  self.load_batch();
  self.all_reduce();
  check(ncclCommDestroy(self.comm));
  wait_at("end");
}

void abort_when_idle(const Rank& self) {
  self.warm_up();
  check(ncclCommAbort(self.comm));
  wait_at("end");
}

// The GPU is still busy with earlier work when the abort begins.
void abort_behind_an_operation(const Rank& self) {
  self.warm_up();
  self.load_batch();
  keep_busy(self.stream, std::chrono::milliseconds(100));
  self.all_reduce();
  check(ncclCommAbort(self.comm));
  wait_at("end");
}

}  // namespace

Jobs creation_jobs() { return {{"init", init}, {"grow", grow}}; }

Jobs lifetime_jobs() {
  return {
      {"second_init", second_init},
      {"split", split},
      {"shrink", shrink},
      {"window_register", window_register},
      {"finalize", finalize},
      {"destroy", destroy},
      {"destroy_behind_an_operation", destroy_behind_an_operation},
      {"abort_when_idle", abort_when_idle},
      {"abort_behind_an_operation", abort_behind_an_operation},
  };
}

}  // namespace hangtrace::jobs
