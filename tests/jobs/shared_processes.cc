// Jobs in which each process drives JOB_RANKS_EACH ranks, each on a GPU of its own. CULPRIT counts those
// ranks, and JOB_FAULT says what it does in the last step: "skip" it, change its "count", or "stall".
#include <thread>
#include <vector>

#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

constexpr int kSharedSteps = 20;

struct Local {
  Rank rank;
  CUcontext context = nullptr;
};

std::vector<Local> join_all(const Rank& process) {
  const int each = std::stoi(option("RANKS_EACH"));
  std::vector<Local> locals(each);
  for (int i = 0; i < each; ++i) {
    locals[i].rank = Rank::alone(process.rank * each + i, process.ranks * each);
    check(cuCtxGetCurrent(&locals[i].context));
  }
  if (process.ranks == 1) {
    std::vector<ncclComm_t> comms(each);
    check(ncclCommInitAll(comms.data(), each, nullptr));
    for (int i = 0; i < each; ++i) locals[i].rank.comm = comms[i];
    return locals;
  }
  ncclUniqueId id{};
  if (process.rank == 0) {
    check(ncclGetUniqueId(&id));
    publish_id("world", id);
  }
  id = fetch_id("world");
  check(ncclGroupStart());
  for (auto& [rank, context] : locals) {
    check(cuCtxSetCurrent(context));
    check(ncclCommInitRank(&rank.comm, rank.ranks, id, rank.rank));
  }
  check(ncclGroupEnd());
  return locals;
}

void take_step(const Rank& self, int step) {
  const std::string fault = self.culprit && step == kSharedSteps ? option("FAULT") : "";
  if (fault == "stall") stall(self.stream);
  if (fault != "skip") self.all_reduce(fault == "count" ? kCount / 2 : kCount);
}

// The thread keeps one context current throughout, as NCCL allows.
void step_together(const std::vector<Local>& locals, int step) {
  check(ncclGroupStart());
  for (const Local& local : locals) take_step(local.rank, step);
  check(ncclGroupEnd());
  for (const Local& local : locals) local.rank.synchronize();
}

void end(const std::vector<Local>& locals) {
  for (const auto& [rank, context] : locals) {
    check(cuCtxSetCurrent(context));
    rank.say_result("AllReduce");
  }
  wait_at("end");
  for (const Local& local : locals) check(ncclCommDestroy(local.rank.comm));
}

void ranks_on_one_thread(const Rank& process) {
  const std::vector<Local> locals = join_all(process);
  step_together(locals, 0);
  wait_at("start");
  for (int step = 1; step <= kSharedSteps; ++step) step_together(locals, step);
  end(locals);
}

void a_thread_per_rank(const Rank& process) {
  const std::vector<Local> locals = join_all(process);
  step_together(locals, 0);
  wait_at("start");
  std::vector<std::thread> threads;
  threads.reserve(locals.size());
  for (const Local& local : locals) {
    threads.emplace_back([&local] {
      check(cuCtxSetCurrent(local.context));
      for (int step = 1; step <= kSharedSteps; ++step) {
        take_step(local.rank, step);
        local.rank.synchronize();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  end(locals);
}

}  // namespace

Jobs shared_process_jobs() {
  return {{"ranks_on_one_thread", ranks_on_one_thread}, {"a_thread_per_rank", a_thread_per_rank}};
}

}  // namespace hangtrace::jobs
