// Jobs whose ranks make different calls at one position, legally or not.
#include <stdexcept>

#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

void end_when_told(const Rank& self) {
  self.synchronize();
  wait_at("end");
  check(ncclCommDestroy(self.comm));
}

// JOB_DIFFERENCE names what the culprit changes in a Reduce, which is collective #5.
void odd_collective(const Rank& self) {
  const std::string difference = self.culprit ? option("DIFFERENCE") : "";
  self.warm_up();
  for (int step = 0; step < 3; ++step) self.all_reduce();
  if (difference == "operation") {
    self.all_reduce();
  } else {
    const size_t count = difference == "count" ? kCount / 2 : kCount;
    ncclDataType_t type = ncclFloat32;
    if (difference == "type") type = ncclInt32;
    if (difference == "width") type = ncclFloat16;
    const ncclRedOp_t reduction = difference == "reduction" ? ncclMax : ncclSum;
    const int root = difference == "root" ? 1 : 0;
    check(ncclReduce(self.input, self.output, count, type, reduction, root, self.comm, self.stream));
  }
  end_when_told(self);
}

// Rank 0 sends to rank 1 three times, and the last receive is half the size.
void odd_receive(const Rank& self) {
  self.warm_up();
  for (const size_t expected : {kCount, kCount, kCount / 2}) {
    if (self.rank == 0) check(ncclSend(self.input, kCount, ncclFloat32, 1, self.comm, self.stream));
    if (self.rank == 1) check(ncclRecv(self.output, expected, ncclFloat32, 0, self.comm, self.stream));
  }
  self.all_reduce();
  end_when_told(self);
}

void swapped_in_a_group(const Rank& self) {
  self.warm_up();
  check(ncclGroupStart());
  self.all_reduce(self.culprit ? kCount / 2 : kCount);
  self.all_reduce(self.culprit ? kCount : kCount / 2);
  check(ncclGroupEnd());
  end_when_told(self);
}

void broadcast_left_out(const Rank& self) {
  self.warm_up();
  for (int step = 0; step < 4; ++step) {
    self.all_reduce();
    if (!self.culprit || step != 1)
      check(ncclBcast(self.output, kCount, ncclFloat32, 0, self.comm, self.stream));
    check(ncclAllGather(self.input, self.output, kCount, ncclFloat32, self.comm, self.stream));
  }
  end_when_told(self);
}

// Runs at full speed up to position JOB_LAST, or for ever, and says each thousandth position. Every tenth
// collective reduces integers, and so does the culprit's #1237: the wrong type is not a new one.
void full_speed(const Rank& self) {
  const std::string last = option("LAST");
  self.warm_up();
  for (uint64_t position = 2; last.empty() || position <= std::stoull(last); ++position) {
    const bool integers = position % 10 == 0 || (self.culprit && position == 1237);
    self.all_reduce(kCount, integers ? ncclInt32 : ncclFloat32);
    if (position % 1000 != 0) continue;
    self.synchronize();
    say("finished " + std::to_string(position));
  }
  self.synchronize();
}

// The culprit makes more of them, so that its handle differs under any NCCL.
void user_defined_reductions(const Rank& self) {
  float scale = 2;
  ncclRedOp_t reduction{};
  for (int made = 0; made < (self.culprit ? 3 : 1); ++made) {
    check(ncclRedOpCreatePreMulSum(&reduction, &scale, ncclFloat32, ncclScalarHostImmediate, self.comm));
  }
  check(ncclAllReduce(self.input, self.output, kCount, ncclFloat32, reduction, self.comm, self.stream));
}

void equal_bytes(const Rank& self) {
  const size_t count = self.culprit ? kCount * sizeof(float) : kCount;
  const ncclDataType_t type = self.culprit ? ncclUint8 : ncclFloat32;
  check(ncclAllGather(self.input, self.output, count, type, self.comm, self.stream));
  check(ncclGroupStart());
  check(ncclSend(self.input, count, type, (self.rank + 1) % self.ranks, self.comm, self.stream));
  check(
      ncclRecv(self.output, count, type, (self.rank + self.ranks - 1) % self.ranks, self.comm, self.stream));
  check(ncclGroupEnd());
}

void old_name_of_broadcast(const Rank& self) {
  check(self.culprit
            ? ncclBcast(self.output, kCount, ncclFloat32, 0, self.comm, self.stream)
            : ncclBroadcast(self.output, self.output, kCount, ncclFloat32, 0, self.comm, self.stream));
}

void empty_collective(const Rank& self) {
  if (self.culprit) self.all_reduce(0);
}

// The rejection of one call drops its whole group.
void rejected_calls(const Rank& self) {
  if (!self.culprit) return;
  const auto use_a_wrong_root = [&] {
    if (ncclBcast(self.output, kCount, ncclFloat32, self.ranks, self.comm, self.stream) == ncclSuccess)
      throw std::runtime_error("NCCL took a wrong root");
  };
  use_a_wrong_root();
  check(ncclGroupStart());
  self.all_reduce(kCount / 2);
  use_a_wrong_root();
  if (ncclGroupEnd() == ncclSuccess) throw std::runtime_error("NCCL launched a failed group");
}

void simulated_group(const Rank& self) {
  if (!self.culprit) return;
  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  check(ncclGroupStart());
  self.all_reduce(kCount / 2);
  check(ncclGroupSimulateEnd(&estimate));
}

// JOB_DIFFERENCE names one of the steps above.
void legal_difference(const Rank& self) {
  const Jobs differences{
      {"user_defined_reductions", user_defined_reductions},
      {"equal_bytes", equal_bytes},
      {"old_name_of_broadcast", old_name_of_broadcast},
      {"empty_collective", empty_collective},
      {"rejected_calls", rejected_calls},
      {"simulated_group", simulated_group},
  };
  self.warm_up();
  differences.at(option("DIFFERENCE"))(self);
  self.all_reduce();
  end_when_told(self);
}

}  // namespace

Jobs mismatch_jobs() {
  return {
      {"odd_collective", odd_collective},
      {"odd_receive", odd_receive},
      {"swapped_in_a_group", swapped_in_a_group},
      {"broadcast_left_out", broadcast_left_out},
      {"full_speed", full_speed},
      {"legal_difference", legal_difference},
  };
}

}  // namespace hangtrace::jobs
