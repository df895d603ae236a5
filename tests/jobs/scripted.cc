// A job whose ranks each follow the steps in JOB_STEPS, for stories that are longer than one fault.
#include <cstdlib>
#include <sstream>
#include <thread>

#include "tests/jobs/graph.h"
#include "tests/jobs/kit.h"
#include "tests/sim/controls.h"

namespace hangtrace::jobs {
namespace {

// A step is a word, or "word:argument". The operations use the communicator that was last joined or used.
void scripted(const Rank& alone) {
  std::map<std::string, Rank> joined;
  Rank self = alone;
  Steps steps{
      {"join", [&](Text name) { self = joined[name] = alone.join(name); }},
      {"pair",
       [&](Text first) {
         Rank one_of_two = alone;
         one_of_two.rank = std::abs(alone.rank - std::stoi(first));
         one_of_two.ranks = 2;
         self = one_of_two.join("pair" + first);
       }},
      {"solo",
       [&](Text ordinal) {
         const int device = ordinal.empty() ? self.rank : std::stoi(ordinal);
         ncclComm_t own = nullptr;
         check(ncclCommInitAll(&own, 1, &device));
       }},
      {"join_sharing",
       [&](Text name) {
         ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
         config.splitShare = 1;
         ncclUniqueId id;
         check(ncclGetUniqueId(&id));
         if (self.rank == 0) publish_id(name, id);
         check(ncclCommInitRankConfig(&self.comm, self.ranks, fetch_id(name), self.rank, &config));
         joined[name] = self;
       }},
      {"join_by_address",
       [&](Text) {
         ncclUniqueId id;
         check(ncclGetUniqueId(&id));
         check(ncclCommInitRank(&self.comm, self.ranks, id, self.rank));
       }},
      {"split",
       [&](Text name) {
         check(ncclCommSplit(self.comm, 0, self.rank, &self.comm, nullptr));
         joined[name] = self;
       }},
      {"use", [&](Text name) { self = joined.at(name); }},
      {"wait", wait_at},
      {"group", [](Text) { check(ncclGroupStart()); }},
      {"end_group", [](Text) { check(ncclGroupEnd()); }},
      {"new_stream", [&](Text) { self.stream = new_stream(); }},
      {"sum", [&](Text type) { self.all_reduce(kCount, type == "int" ? ncclInt32 : ncclFloat32); }},
      {"small_sums",
       [&](Text count) {
         for (int made = 1, all = std::stoi(count); made <= all; ++made) {
           self.all_reduce(1);
           if (made % 1000 == 0) self.synchronize();
         }
       }},
      {"sum_elsewhere",
       [&](Text) {
         check(ncclAllReduce(self.input, self.output, kCount, ncclFloat32, ncclSum, self.comm, self.stream));
       }},
      {"begin_capture",
       [&](Text) { check(cuStreamBeginCapture(self.stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); }},
      {"replay_capture",
       [&](Text times) {
         CUgraph graph = nullptr;
         CUgraphExec executable = nullptr;
         check(cuStreamEndCapture(self.stream, &graph));
         check(cuGraphInstantiateWithFlags(&executable, graph, 0));
         for (int left = times.empty() ? 1 : std::stoi(times); left > 0; --left)
           check(cuGraphLaunch(executable, self.stream));
       }},
      {"capture", [&](Text) { const Graph graph(self.stream, [&] { self.all_reduce(); }); }},
      {"alltoall",
       [&](Text) {
         check(ncclAlltoAll(self.input, self.output, kCount, ncclFloat32, self.comm, self.stream));
       }},
      {"alltoall_by_hand",
       [&](Text) {
         check(ncclGroupStart());
         for (int peer = 0; peer < self.ranks; ++peer) {
           check(ncclSend(self.input + peer * kCount, kCount, ncclFloat32, peer, self.comm, self.stream));
           check(ncclRecv(self.output + peer * kCount, kCount, ncclFloat32, peer, self.comm, self.stream));
         }
         check(ncclGroupEnd());
       }},
      {"send",
       [&](Text peer) {
         check(ncclSend(self.input, 1, ncclFloat32, std::stoi(peer), self.comm, self.stream));
       }},
      {"recv",
       [&](Text peer) {
         check(ncclRecv(self.output, 1, ncclFloat32, std::stoi(peer), self.comm, self.stream));
       }},
      {"listen",
       [&](Text peer) {
         CUcontext context = nullptr;
         check(cuCtxGetCurrent(&context));
         std::thread([listener = self, context, from = std::stoi(peer)]() mutable {
           check(cuCtxSetCurrent(context));
           listener.stream = new_stream();
           check(ncclRecv(listener.output, 1, ncclFloat32, from, listener.comm, listener.stream));
           listener.synchronize();
         }).detach();
       }},
      {"stall", [&](Text) { stall(self.stream); }},
      {"compute", [&](Text) { keep_busy(self.stream, std::chrono::milliseconds(1)); }},
      {"ring",
       [&](Text times) {
         check(ncclGroupStart());
         for (int left = times.empty() ? 1 : std::stoi(times); left > 0; --left) self.pass_along_ring();
         check(ncclGroupEnd());
       }},
      {"stop_network", [](Text) { sim_stop_network(true); }},
      {"sync", [&](Text) { self.synchronize(); }},
      {"abort", [&](Text) { check(ncclCommAbort(self.comm)); }},
      {"destroy", [&](Text) { check(ncclCommDestroy(self.comm)); }},
      {"result", [&](Text) { self.say_result("result"); }},
  };
  steps.merge(outgrowing_steps(self));
  steps.merge(process_steps(self));
  steps.merge(rare_call_steps(self));
  std::istringstream script(option("STEPS"));
  for (std::string step; script >> step;) {
    const size_t colon = step.find(':');
    steps.at(step.substr(0, colon))(colon == std::string::npos ? "" : step.substr(colon + 1));
  }
}

}  // namespace

Jobs scripted_jobs() { return {{"scripted", scripted}}; }

}  // namespace hangtrace::jobs
