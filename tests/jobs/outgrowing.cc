// Steps that outgrow the library's tables.
#include <tuple>

#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

// Communicators of this rank alone.
void each_solo(const Rank& self, Text count, const std::function<void(const Rank&)>& use) {
  for (int made = 0; made < std::stoi(count); ++made) {
    Rank solo = self;
    check(ncclCommInitAll(&solo.comm, 1, &self.rank));
    std::tie(solo.rank, solo.ranks) = std::pair(0, 1);
    use(solo);
  }
}

void use_every_flow(const Rank& solo) {
  check(ncclGroupStart());
  solo.pass_along_ring();
  check(ncclGroupEnd());
  solo.all_reduce();
}

}  // namespace

Steps outgrowing_steps(const Rank& self) {
  return {
      {"solos", [&](Text count) { each_solo(self, count, [](const Rank&) {}); }},
      {"captured_solos",
       [&](Text count) {
         each_solo(self, count, [](const Rank& solo) {
           CUgraph graph = nullptr;
           check(cuStreamBeginCapture(solo.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
           use_every_flow(solo);
           check(cuStreamEndCapture(solo.stream, &graph));
         });
       }},
      {"sums_on_streams",
       [&](Text count) {
         for (int made = 0; made < std::stoi(count); ++made) {
           Rank elsewhere = self;
           elsewhere.stream = new_stream();
           elsewhere.all_reduce();
         }
       }},
  };
}

}  // namespace hangtrace::jobs
