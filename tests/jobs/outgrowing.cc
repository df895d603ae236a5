// Steps that outgrow the library's tables.
#include <array>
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
      {"two_at_once",
       [&](Text) {
         std::array solos{self, self};
         ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
         config.blocking = 0;
         for (Rank& solo : solos) {
           ncclUniqueId id;
           check(ncclGetUniqueId(&id));
           const ncclResult_t result = ncclCommInitRankConfig(&solo.comm, 1, id, 0, &config);
           check(result == ncclInProgress ? ncclSuccess : result);
         }
         for (const Rank& solo : solos) solo.await(ncclInProgress);
         const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(3);
         while (std::chrono::steady_clock::now() < until) {
           solos[0].all_reduce();
           solos[0].synchronize();
         }
       }},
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
