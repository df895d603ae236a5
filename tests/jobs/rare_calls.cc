// Steps that make the calls which only RCCL or a later NCCL has.
#include <vector>

#include "tests/jobs/kit.h"
#include "tests/sim/more_calls.h"

namespace hangtrace::jobs {
namespace {

// Rank N sends N + 1 elements to each rank.
void exchange_unevenly(const Rank& self) {
  const std::vector<size_t> sent(self.ranks, self.rank + 1);
  std::vector<size_t> received;
  std::vector<size_t> places;
  for (int peer = 0; peer < self.ranks; ++peer) {
    received.push_back(peer + 1);
    places.push_back(peer * kCount);
  }
  check(ncclAllToAllv(self.input, sent.data(), places.data(), self.output, received.data(), places.data(),
                      ncclFloat32, self.comm, self.stream));
}

}  // namespace

Steps rare_call_steps(const Rank& self) {
  return {
      {"suspend", [&](Text) { check(ncclCommSuspend(self.comm, 1)); }},
      {"resume", [&](Text) { check(ncclCommResume(self.comm)); }},
      {"device_comm", [&](Text) { check(ncclDevCommCreate(self.comm, nullptr, nullptr)); }},
      {"bad_revoke", [&](Text) { check(ncclCommRevoke(self.comm, -1) == ncclInvalidArgument ? 0 : 1); }},
      {"bad_shrink",
       [&](Text) {
         ncclComm_t child = nullptr;
         check(ncclCommShrink(self.comm, nullptr, 0, &child, nullptr, NCCL_SHRINK_ABORT) ==
                       ncclInvalidArgument
                   ? 0
                   : 1);
       }},
      {"exchange",
       [&](Text) {
         check(ncclAllToAll(self.input, self.output, kCount, ncclFloat32, self.comm, self.stream));
       }},
      {"uneven", [&](Text) { exchange_unevenly(self); }},
      {"biased",
       [&](Text) {
         check(ncclAllReduceWithBias(self.input, self.output, kCount, ncclFloat32, ncclSum, self.comm,
                                     self.stream, self.input));
       }},
  };
}

}  // namespace hangtrace::jobs
