// The simulated NCCL, with two ranks in one process.
#include <array>

#include "tests/sim/checks/fixture.h"
#include "tests/sim/nccl/api.h"

namespace hangtrace::sim {
namespace {

struct Rank {
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;
  float input = 0;
  float output = 0;

  ncclResult_t all_reduce(size_t count = 1, ncclDataType_t type = ncclFloat32) {
    return ncclAllReduce(&input, &output, count, type, ncclSum, comm, stream);
  }
};

ncclResult_t settled(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return state;
}

class Nccl : public Simulation {
 protected:
  void SetUp() override {
    Simulation::SetUp();
    std::array<ncclComm_t, 2> comms{};
    EXPECT_OK(ncclCommInitAll(comms.data(), 2, nullptr));
    use_device(1);
    second = {comms[1], new_stream(), 2};
    use_device(0);
    first = {comms[0], new_stream(), 1};
  }

  void TearDown() override {
    sim_stop_network(false);
    open_gate();
    EXPECT_OK(ncclCommAbort(first.comm));
    EXPECT_OK(ncclCommAbort(second.comm));
    Simulation::TearDown();
  }

  void finish() const {
    EXPECT_OK(cuStreamSynchronize(first.stream));
    EXPECT_OK(cuStreamSynchronize(second.stream));
  }

  void connect() {
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(first.all_reduce());
    EXPECT_OK(second.all_reduce());
    EXPECT_OK(ncclGroupEnd());
    finish();
    first.output = second.output = 0;
  }

  Rank first;
  Rank second;
};

TEST_F(Nccl, TheFirstOperationWaitsOnTheHostAndLaterOnesOnTheStream) {
  auto call = on_another_thread([&] { return first.all_reduce(); });
  EXPECT_TRUE(is_stuck(call));
  EXPECT_OK(second.all_reduce());
  EXPECT_OK(call.get());
  EXPECT_OK(first.all_reduce());
  EXPECT_TRUE(is_stuck(first.stream));
  EXPECT_OK(second.all_reduce());
  finish();
  EXPECT_EQ(first.output, 3);
  EXPECT_EQ(second.output, 3);
}

TEST_F(Nccl, DifferentTypesFinishButDifferentBytesHang) {
  connect();
  EXPECT_OK(first.all_reduce());
  EXPECT_OK(second.all_reduce(1, ncclInt32));
  finish();
  EXPECT_OK(first.all_reduce());
  EXPECT_OK(second.all_reduce(1, ncclInt8));
  EXPECT_TRUE(is_stuck(first.stream));
  EXPECT_TRUE(is_stuck(second.stream));
}

TEST_F(Nccl, OperationsRunInIssueOrderAcrossStreams) {
  connect();
  Rank later = first;
  later.stream = new_stream();
  stall(first.stream);
  EXPECT_OK(first.all_reduce());
  EXPECT_OK(later.all_reduce());
  EXPECT_OK(second.all_reduce());
  EXPECT_TRUE(is_stuck(later.stream));
  EXPECT_OK(second.all_reduce());
  open_gate();
  EXPECT_OK(cuStreamSynchronize(later.stream));
  EXPECT_EQ(later.output, 3);
}

TEST_F(Nccl, AGroupLaunchesAtItsOutermostEndAndItsReceivesNeedNotComeLast) {
  EXPECT_OK(ncclGroupStart());
  for (Rank* rank : {&first, &second}) {
    const int peer = rank == &first ? 1 : 0;
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclRecv(&rank->output, 1, ncclFloat32, peer, rank->comm, rank->stream));
    EXPECT_OK(ncclSend(&rank->input, 1, ncclFloat32, peer, rank->comm, rank->stream));
    EXPECT_OK(ncclGroupEnd());
  }
  finish();
  EXPECT_EQ(first.output, 0);
  EXPECT_OK(ncclGroupEnd());
  finish();
  EXPECT_EQ(first.output, 2);
  EXPECT_EQ(second.output, 1);
}

TEST_F(Nccl, RejectedGroupsEmptyCollectivesAndEstimatesLaunchNothing) {
  connect();
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(first.all_reduce());
  EXPECT_EQ(ncclBcast(&first.input, 1, ncclFloat32, 2, first.comm, first.stream), ncclInvalidArgument);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
  EXPECT_OK(first.all_reduce(0));
  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(first.all_reduce());
  EXPECT_OK(ncclGroupSimulateEnd(&estimate));
  EXPECT_OK(cuStreamQuery(first.stream));
}

TEST_F(Nccl, AReplayPairsWithAnEagerOperation) {
  connect();
  EXPECT_OK(cuStreamBeginCapture(first.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(first.all_reduce());
  CUgraphExec graph = end_capture(first.stream);
  for (const float input : {10.0F, 20.0F}) {
    first.input = input;
    EXPECT_OK(cuGraphLaunch(graph, first.stream));
    EXPECT_OK(second.all_reduce());
    finish();
    EXPECT_EQ(second.output, input + 2);
  }
}

TEST_F(Nccl, AStoppedNetworkHoldsOperationsUntilTheyAreRevoked) {
  connect();
  sim_stop_network(true);
  EXPECT_OK(first.all_reduce());
  EXPECT_OK(second.all_reduce());
  EXPECT_TRUE(is_stuck(first.stream));
  EXPECT_OK(ncclCommRevoke(first.comm, NCCL_REVOKE_DEFAULT));
  EXPECT_OK(cuStreamSynchronize(first.stream));
  EXPECT_EQ(first.all_reduce(), ncclInvalidUsage);
}

TEST_F(Nccl, DestroyWaitsForTheCommunicatorsWork) {
  connect();
  EXPECT_OK(first.all_reduce());
  auto destroying = on_another_thread([&] { return ncclCommDestroy(first.comm); });
  EXPECT_TRUE(is_stuck(destroying));
  EXPECT_OK(second.all_reduce());
  EXPECT_OK(destroying.get());
  first.comm = nullptr;
}

TEST_F(Nccl, ANonBlockingSplitGivesItsChildOnCompletion) {
  ncclUniqueId id{};
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t early = nullptr;
  ncclComm_t late = nullptr;
  EXPECT_OK(ncclGetUniqueId(&id));
  EXPECT_EQ(ncclCommInitRankConfig(&early, 2, id, 0, &config), ncclInProgress);
  EXPECT_OK(ncclCommInitRank(&late, 2, id, 1));
  EXPECT_OK(settled(early));

  ncclComm_t child = early;
  ncclComm_t none = late;
  EXPECT_EQ(ncclCommSplit(early, 5, 0, &child, nullptr), ncclInProgress);
  EXPECT_EQ(child, nullptr);
  EXPECT_OK(ncclCommSplit(late, NCCL_SPLIT_NOCOLOR, 0, &none, nullptr));
  EXPECT_OK(settled(early));
  int ranks = 0;
  EXPECT_OK(ncclCommCount(child, &ranks));
  EXPECT_EQ(ranks, 1);
  EXPECT_EQ(none, nullptr);
}

TEST_F(Nccl, ShrinkAndGrowRenumberTheRanks) {
  int excluded = 0;
  ncclComm_t shrunk = nullptr;
  EXPECT_OK(ncclCommShrink(second.comm, &excluded, 1, &shrunk, nullptr, NCCL_SHRINK_DEFAULT));
  ncclUniqueId id{};
  ncclComm_t member = nullptr;
  ncclComm_t newcomer = nullptr;
  EXPECT_OK(ncclCommGetUniqueId(shrunk, &id));
  auto growing = on_another_thread([&] { return ncclCommGrow(shrunk, 2, nullptr, -1, &member, nullptr); });
  EXPECT_TRUE(is_stuck(growing));
  EXPECT_OK(ncclCommGrow(nullptr, 2, &id, 1, &newcomer, nullptr));
  EXPECT_OK(growing.get());
  int rank = -1;
  EXPECT_OK(ncclCommUserRank(member, &rank));
  EXPECT_EQ(rank, 0);
}

TEST_F(Nccl, MakesNoCountedDriverCall) {
  connect();
  const uint64_t before = sim_driver_calls(nullptr);
  EXPECT_OK(first.all_reduce());
  EXPECT_EQ(sim_driver_calls(nullptr), before);
}

}  // namespace
}  // namespace hangtrace::sim
