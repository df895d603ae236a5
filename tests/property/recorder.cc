#include "tests/property/recorder.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "dump/format/periods.h"

namespace hangtrace::model {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kLateId = uint64_t{1} << 52;
constexpr uint64_t kNear = 4;  // positions with a digest, behind the head and after the last finished

class Recorder {
 public:
  Recorder(const World& world, int rank, Duration now)
      : world_(world),
        rank_(rank),
        now_(now),
        line_(world.execution.ranks[rank]),
        steps_(world.program.ranks[rank].steps),
        memberships_(world.program.communicators.size()),
        channels_(world.execution.queues.size()),
        communicator_moved_(world.program.communicators.size()) {}

  Snapshot record() && {
    describe_process();
    for (const Slot& slot : line_.slots) {
      if (line_.steps[slot.step].entered <= now_ && !steps_[slot.step].is_outside()) add_operation(slot);
    }
    select_pending();
    for (size_t i = 0; i < queues_.size(); ++i) add_checkpoints(i);
    OperationList& history = snapshot_.detail->history;
    const uint64_t last = history.size();
    history.rewrite([&](const Operation& operation) {
      return operation.id + world_.entries > last || !is_done(operation);
    });
    if (!snapshot_.memberships.empty()) {
      add_outside_wait();
      if (world_.listener) add_listener(*world_.listener);
    }
    return std::move(snapshot_);
  }

 private:
  struct Lane {
    Duration moved{};
    Duration finish_moved{};
    uint64_t finished = 0;  // an operation's id
  };

  void describe_process() {
    const uint64_t clock = combine(~world_.salt, world_.node(rank_));
    const Duration boot = std::chrono::seconds(1 + clock % 1'000'000);
    const bool exited = line_.exited <= now_;
    snapshot_ = {.instance = world_.instance(rank_),
                 .host = "node" + std::to_string(world_.node(rank_)),
                 .pid = static_cast<uint32_t>(100 + rank_),
                 .launcher_rank = rank_,
                 .launcher_size = world_.size(),
                 .timeout = world_.timeout,
                 .clock = clock,
                 .started = boot,
                 .pulse = boot + now_,
                 .started_wall = 400'000h + std::chrono::seconds(clock % 1000),
                 .exited = exited,
                 .exit_status = exited ? world_.program.ranks[rank_].exit_status : 0,
                 .detail = std::make_shared<Detail>()};
    if (world_.usual_wait >= world_.timeout / 8) snapshot_.usual_waits = {{0, world_.usual_wait + 1us}};
  }

  void add_membership(int communicator, bool ready) {
    memberships_[communicator] = snapshot_.memberships.size();
    snapshot_.memberships.push_back(
        {.id = combine(world_.salt + 1, communicator),
         .size = static_cast<int>(world_.program.communicators[communicator].size()),
         .rank = world_.program.rank_in(communicator, rank_),
         .device = rank_ % world_.ranks_per_node,
         .state = ready ? MemberState::Ready : MemberState::Creating,
         .origin = Call::CommInitRank,
         .thread = snapshot_.pid});
  }

  void add_operation(const Slot& slot) {
    const Times& times = line_.steps[slot.step];
    const Step& step = steps_[slot.step];
    const Queue& queue = world_.execution.queues[slot.queue];
    const bool returned = times.returned <= now_;
    if (step.creates()) add_membership(queue.communicator, returned);
    if (slot.position == 1) {
      channels_[slot.queue] = snapshot_.channels.size();
      snapshot_.channels.push_back({memberships_[queue.communicator], queue.flow, queue.peer});
      queues_.push_back(&queue);
    }
    Channel& channel = snapshot_.channels[channels_[slot.queue]];
    channel.issued = channel.finished = slot.position;
    channel.quiet = now_ - (returned ? times.returned : times.entered);

    OperationList& history = snapshot_.detail->history;
    const uint64_t id = history.size() + 1;
    const bool grouped = std::exchange(last_step_, slot.step) == slot.step;
    const GpuState gpu = times.finished <= now_  ? GpuState::Finished
                         : times.reached <= now_ ? GpuState::Reached
                                                 : GpuState::Queued;
    history.push_back({.id = id,
                       .launch = grouped ? history.back().launch : id,
                       .channel = channels_[slot.queue],
                       .position = slot.position,
                       .arguments = slot.request.arguments,
                       .stream = step.creates() ? 0 : static_cast<uint64_t>(step.stream),
                       .thread = snapshot_.pid,
                       .host = returned ? HostState::Returned : HostState::Entered,
                       .gpu = step.creates() ? GpuState::Unknown : gpu,
                       .age = now_ - times.entered});
    if (!step.creates()) note_progress(slot, history.back());
  }

  // The process finds one at its next look, and tells of it at the one after.
  void add_outside_wait() {
    const Duration period = look_period(world_.timeout);
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!steps_[i].is_outside() || line_.steps[i].entered > now_ || line_.steps[i].returned <= now_)
        continue;
      const Duration age = now_ - (line_.steps[i].entered / period + 1) * period;
      if (age < period) return;
      const Duration still = snapshot_.still_for();
      snapshot_.channels.push_back({.flow = Flow::Outside, .quiet = age});
      snapshot_.pending.push_back({.id = kLateId + i,
                                   .launch = kLateId + i,
                                   .channel = static_cast<uint32_t>(snapshot_.channels.size() - 1),
                                   .arguments = steps_[i].requests.front().arguments,
                                   .thread = snapshot_.pid,
                                   .host = HostState::Entered,
                                   .age = age,
                                   .waited = std::min(age, still)});
    }
  }

  // It begins once all else has stopped.
  void add_listener(std::pair<int, int> ranks) {
    if ((rank_ != ranks.first && rank_ != ranks.second) || now_ < world_.execution.end) return;
    const bool listens = rank_ == ranks.first;
    const uint32_t thread = snapshot_.pid + (listens ? 1000 : 0);
    snapshot_.memberships.push_back({.id = world_.salt + 2,
                                     .size = 2,
                                     .rank = listens ? 0 : 1,
                                     .device = snapshot_.memberships[0].device,
                                     .state = MemberState::Ready,
                                     .thread = thread});
    if (!listens) return;
    const Duration age = now_ - world_.execution.end;
    snapshot_.free_threads = {static_cast<int32_t>(snapshot_.pid)};
    snapshot_.channels.push_back(
        {static_cast<uint32_t>(snapshot_.memberships.size() - 1), Flow::Recv, 1, 1, 0, age});
    snapshot_.pending.push_back({.id = kLateId / 2,
                                 .launch = kLateId / 2,
                                 .channel = static_cast<uint32_t>(snapshot_.channels.size() - 1),
                                 .position = 1,
                                 .arguments = {.count = 1, .peer = 1, .call = Call::Recv},
                                 .stream = kStreams,
                                 .thread = thread,
                                 .gpu = GpuState::Reached,
                                 .age = age,
                                 .waited = age});
  }

  void note_progress(const Slot& slot, const Operation& operation) {
    const Times& times = line_.steps[slot.step];
    Lane& lane = lanes_[operation.stream];
    if (operation.gpu == GpuState::Reached) lane.moved = times.reached;
    if (operation.gpu == GpuState::Finished) {
      lane = {times.finished, times.finished, operation.id};
      communicator_moved_[slot.request.communicator] = times.finished;
    }
    if (operation.host == HostState::Returned &&
        shapes_.emplace(operation.channel, signature(operation.arguments)).second)
      snapshot_.detail->shapes.push_back({operation.channel, operation.arguments, 0, operation.position});
  }

  static bool is_done(const Operation& operation) {
    return operation.host == HostState::Returned &&
           (operation.gpu == GpuState::Finished || operation.gpu == GpuState::Unknown);
  }

  [[nodiscard]] Duration waited(const Operation& operation) const {
    Duration from =
        std::max(now_ - operation.age, communicator_moved_[queues_[operation.channel]->communicator]);
    if (operation.gpu != GpuState::Unknown) from = std::max(from, lanes_[operation.stream].moved);
    for (const Lane& lane : lanes_) {
      if (operation.gpu != GpuState::Reached && lane.finished < operation.id)
        from = std::max(from, lane.finish_moved);
    }
    return now_ - from;
  }

  void select_pending() {
    std::vector<uint64_t> oldest_launch(snapshot_.memberships.size());
    for (const Operation& operation : snapshot_.detail->history) {
      if (is_done(operation)) continue;
      Channel& channel = snapshot_.channels[operation.channel];
      channel.finished = std::min(channel.finished, operation.position - 1);
      uint64_t& oldest = oldest_launch[channel.membership];
      if (oldest == 0) oldest = operation.launch;
      if (oldest != operation.launch) continue;
      snapshot_.pending.push_back(operation);
      snapshot_.pending.back().waited = waited(operation);
    }
  }

  // A call that has not returned counts only once it is pending and has stayed inside NCCL.
  [[nodiscard]] bool has_stayed(size_t channel, uint64_t position) const {
    return std::ranges::any_of(snapshot_.pending, [&](const Operation& operation) {
      return operation.channel == channel && operation.position == position &&
             operation.age >= world_.timeout / 8;
    });
  }

  void add_checkpoints(size_t index) {
    Channel& channel = snapshot_.channels[index];
    if (on_host(channel.flow)) return;
    const Queue& queue = *queues_[index];
    uint64_t head = channel.issued;
    while (head > 0 && world_.execution.times(queue, head).returned > now_) --head;
    Digest digest;
    for (uint64_t position = 1; position <= channel.issued; ++position) {
      if (position > head && !has_stayed(index, position)) break;
      digest.add(position, signature(world_.execution.slot(queue, position)->request.arguments));
      const bool holds_its_level = position + (uint64_t{2} << checkpoint_level(position)) > head;
      const bool near_finished = position >= channel.finished && position <= channel.finished + kNear;
      if (holds_its_level || near_finished || position + kNear >= head)
        channel.checkpoints.push_back({position, digest});
    }
  }

  const World& world_;
  int rank_;
  Duration now_;
  const Timeline& line_;
  const std::vector<Step>& steps_;
  Snapshot snapshot_;
  int last_step_ = -1;
  std::vector<uint32_t> memberships_;  // by communicator
  std::vector<uint32_t> channels_;     // by queue
  std::vector<const Queue*> queues_;   // by channel
  std::vector<Duration> communicator_moved_;
  std::array<Lane, kStreams> lanes_{};
  std::set<std::pair<uint32_t, uint64_t>> shapes_;
};

}  // namespace

Snapshot record(const World& world, int rank, Duration now) { return Recorder(world, rank, now).record(); }

}  // namespace hangtrace::model
