// Jobs that replay CUDA graphs.

#include <dlfcn.h>

#include <array>
#include <stdexcept>

#include "tests/jobs/graph.h"
#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

constexpr int kSteps = 50;

// Runs the step once eagerly and kSteps times more, the last of which the culprit is late for. The rank
// that JOB_EAGER names captures nothing.
void repeat(const Rank& self, const Step& step) {
  step();
  self.synchronize();
  const auto run = [&](const Step& next) {
    wait_at("start");
    for (int done = 1; done < kSteps; ++done) next();
    self.synchronize();
    self.load_batch();
    next();
    self.say_result("result");
    wait_at("end");
  };
  if (option("EAGER") == std::to_string(self.rank)) {
    run(step);
  } else {
    const Graph graph(self.stream, step);
    run([&] { graph.replay(); });
  }
  check(ncclCommDestroy(self.comm));
}

void replayed_all_reduce(const Rank& self) {
  repeat(self, [&] { self.all_reduce(); });
}

void replayed_ring_exchange(const Rank& self) {
  repeat(self, [&] {
    check(ncclGroupStart());
    self.pass_along_ring();
    self.await(ncclGroupEnd());
  });
}

// Nothing but NCCL orders the two branches, so their marks may run in any order.
void replayed_on_forked_streams(const Rank& self) {
  Rank side = self;
  side.stream = new_stream();
  side.output = self.output + kCount;
  repeat(self, [&] {
    order(self.stream, side.stream);
    self.all_reduce();
    side.all_reduce(kCount / 2);
    order(side.stream, self.stream);
  });
}

// All ranks capture two graphs, and at collective #7 the culprit replays the wrong one. JOB_DIFFERENCE is
// "count" or "type".
void wrong_graph(const Rank& self) {
  self.all_reduce();
  self.synchronize();
  const bool count = option("DIFFERENCE") == "count";
  const Graph usual(self.stream, [&] { self.all_reduce(); });
  const Graph other(self.stream,
                    [&] { self.all_reduce(count ? kCount / 2 : kCount, count ? ncclFloat32 : ncclInt32); });
  wait_at("start");
  for (int position = 2; position <= 500; ++position) {
    (position == 3 || (self.culprit && position == 7) ? other : usual).replay();
  }
  self.synchronize();
  wait_at("end");
}

void captured_and_never_replayed(const Rank& self) {
  self.warm_up();
  if (self.rank == 0) {
    const Graph unused(self.stream, [&] { self.all_reduce(kCount / 2); });
  }
  self.all_reduce();
  self.say_result("result");
  wait_at("end");
}

// As PyTorch's allocator does: with no room for edge data.
void walks_its_graph(const Rank& self) {
  const auto walk = reinterpret_cast<CUresult (*)(CUgraph, CUgraphNode*, CUgraphNode*, size_t*)>(
      dlsym(RTLD_DEFAULT, "cuGraphGetEdges"));
  if (walk == nullptr) throw std::runtime_error("this job needs a GPU");
  self.warm_up();
  CUgraph graph = nullptr;
  check(cuStreamBeginCapture(self.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int step = 0; step < 2; ++step) {
    check(ncclGroupStart());
    self.pass_along_ring();
    check(ncclGroupEnd());
  }
  check(cuStreamEndCapture(self.stream, &graph));
  std::array<CUgraphNode, 64> from{};
  std::array<CUgraphNode, 64> to{};
  size_t edges = from.size();
  check(walk(graph, from.data(), to.data(), &edges));
  say("edges " + std::to_string(edges));
  check(cuGraphDestroy(graph));
}

}  // namespace

Jobs graph_jobs() {
  return {
      {"walks_its_graph", walks_its_graph},
      {"replayed_all_reduce", replayed_all_reduce},
      {"replayed_ring_exchange", replayed_ring_exchange},
      {"replayed_on_forked_streams", replayed_on_forked_streams},
      {"wrong_graph", wrong_graph},
      {"captured_and_never_replayed", captured_and_never_replayed},
  };
}

}  // namespace hangtrace::jobs
