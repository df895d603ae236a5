// Jobs that use NCCL in ways that are legal but easy for a tracer to get wrong.
#include <chrono>
#include <thread>

#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

// For JOB_NONBLOCKING=1. Nobody asks whether the launch is complete before its stream is gone.
void destroys_a_stream_unpolled(const Rank& self) {
  self.warm_up();
  CUstream stream = new_stream();
  (void)ncclAllReduce(self.input, self.output, kCount, ncclFloat32, ncclSum, self.comm, stream);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  check(cuStreamSynchronize(stream));
  check(cuStreamDestroy(stream));
  wait_at("end");
  check(ncclCommDestroy(self.comm));
}

// For JOB_NONBLOCKING=1. The thread that hears of the launch has another per-thread stream.
void polls_from_another_thread(const Rank& self) {
  self.warm_up();
  self.load_batch();
  const ncclResult_t result =
      ncclAllReduce(self.input, self.output, kCount, ncclFloat32, ncclSum, self.comm, CU_STREAM_PER_THREAD);
  std::thread([&] { self.await(result); }).join();
  wait_at("end");
}

void retries_a_rejected_split(const Rank& self) {
  self.warm_up();
  Rank child = self;
  ncclConfig_t uninitialised{};
  if (self.culprit &&
      ncclCommSplit(self.comm, 0, self.rank, &child.comm, &uninitialised) == ncclInvalidArgument)
    say("rejected");
  check(ncclCommSplit(self.comm, 0, self.rank, &child.comm, nullptr));
  child.all_reduce();
  self.load_batch();
  child.all_reduce();
  child.synchronize();
}

}  // namespace

Jobs careless_jobs() {
  return {{"destroys_a_stream_unpolled", destroys_a_stream_unpolled},
          {"polls_from_another_thread", polls_from_another_thread},
          {"retries_a_rejected_split", retries_a_rejected_split}};
}

}  // namespace hangtrace::jobs
