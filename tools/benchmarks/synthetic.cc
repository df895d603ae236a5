#include "tools/benchmarks/synthetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <stdexcept>

#include "dump/format/summary.h"
#include "tools/benchmarks/synthetic_detail.h"

namespace hangtrace::synthetic {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kStepsInHistory = 4;
constexpr uint64_t kRecentCheckpoints = 4;
constexpr Duration kStepTime = 4s;
constexpr Duration kRestOfStep = 3s;  // ranks that get to the end of the step begin to wait this much later
constexpr uint8_t kFloat32 = 7;
constexpr uint8_t kBfloat16 = 9;

// By phase.
constexpr Arguments kArguments[] = {{.count = 8388608, .call = Call::Recv, .type = kBfloat16},
                                    {.count = 4194304, .call = Call::AllGather, .type = kBfloat16},
                                    {.count = 4194304, .call = Call::ReduceScatter, .type = kBfloat16},
                                    {.count = 8388608, .call = Call::Send, .type = kBfloat16},
                                    {.count = 26214400, .call = Call::AllReduce, .type = kBfloat16},
                                    {.count = 4, .call = Call::AllReduce, .type = kFloat32},
                                    {.count = 1024, .call = Call::Recv, .type = kFloat32},
                                    {.count = 1024, .call = Call::Send, .type = kFloat32},
                                    {.call = Call::CommDestroy}};

// The largest size up to a node's that divides `ranks`, and leaves at least `groups` groups.
int32_t group_size(int32_t ranks, int32_t groups) {
  int32_t size = std::clamp(ranks / groups, 1, kRanksPerNode);
  while (ranks % size != 0) --size;
  return size;
}

}  // namespace

// Plays one rank's last steps.
class Job::Writer {
 public:
  Writer(const Job& job, int32_t rank, Duration later)
      : job_(job),
        fault_(job.plan_.fault),
        rank_(rank),
        stop_(job.stop_.at(rank)),
        planted_(job.is_planted(rank)),
        casualty_(planted_ &&
                  (fault_ == Fault::Dead || fault_ == Fault::Unresponsive || fault_ == Fault::Outage)),
        stuck_for_(kStuckFor + later),
        age_(casualty_
                 ? 0s
                 : std::max<Duration>(
                       stuck_for_ - (fault_ <= Fault::DeviceStall && stop_ == Loss ? kRestOfStep : 0s), 0s)) {
  }

  Snapshot write(bool with_detail, bool sightings) && {
    describe_process();
    if (with_detail) snapshot_.detail = std::make_shared<Detail>();
    create(World);
    if (fault_ != Fault::NoShow) {
      for (const Group group : {Tensor, Pipeline, Data}) create(group);
      for (uint64_t step = job_.steps_ - (with_detail ? kStepsInHistory : 2); step < job_.steps_; ++step) {
        for (uint8_t phase = Receive; phase < Done; ++phase) call(step, Phase{phase});
      }
    }
    if (fault_ == Fault::Unmarked) forget_marks();
    for (Channel& channel : snapshot_.channels) add_checkpoints(channel);
    if (sightings) add_sightings();
    if (with_detail && !casualty_) snapshot_.activity = host_stops() ? Activity::Blocked : Activity::InCuda;
    if (with_detail)
      add_program(*snapshot_.detail, snapshot_.pid, host_stops() ? Doing::Loading : Doing::Synchronizing);
    if (with_detail && casualty_) snapshot_.detail->threads.clear();
    if (with_detail && planted_ && fault_ == Fault::Transport)
      snapshot_.detail->settings.emplace_back("NCCL_IB_DISABLE=1");
    return std::move(snapshot_);
  }

 private:
  [[nodiscard]] uint64_t id(uint64_t kind, int32_t number) const {
    return combine(combine(combine(job_.plan_.seed, job_.plan_.ranks), kind), number);
  }
  [[nodiscard]] uint64_t instance(int32_t rank) const { return id('p', rank); }
  [[nodiscard]] bool host_stops() const {
    return casualty_ ||
           (planted_ && (fault_ == Fault::Missing || fault_ == Fault::Unmarked || fault_ == Fault::Teardown));
  }

  void describe_process() {
    const int32_t node = rank_ / kRanksPerNode;
    const Duration booted = std::chrono::seconds(1000 + id('b', node) % 1000000);
    const Duration delay = std::chrono::microseconds(node == 0 ? 0 : id('d', rank_) % 100000);
    snapshot_ = {.instance = instance(rank_),
                 .host = fmt::format("n{:05}", node),
                 .pid = static_cast<uint32_t>(5000 + 100 * (rank_ % kRanksPerNode)),
                 .job_name = job_.plan_.name,
                 .restart = job_.plan_.restart,
                 .home = id('c', 0),
                 .launcher_rank = rank_,
                 .launcher_size = job_.plan_.ranks,
                 .nccl_version = 22809,
                 .driver_version = 13000,
                 .timeout = kTimeout,
                 .clock = id('k', node),
                 .started = booted + delay,
                 .pulse = booted + kRunningFor - kStuckFor + (casualty_ ? 0s : stuck_for_),
                 .started_wall = kStart + delay,
                 .gone = casualty_ && fault_ != Fault::Unresponsive};
    if (snapshot_.gone && fault_ == Fault::Dead) {
      snapshot_.died = snapshot_.pulse;
      snapshot_.signal = SIGKILL;
    }
    const uint64_t uuid = id('g', rank_);
    snapshot_.devices = {{rank_ % kRanksPerNode, fmt::format("GPU-{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
                                                             uuid >> 32, uuid >> 16 & 0xffff, uuid & 0xffff,
                                                             scramble(uuid) & 0xffff, scramble(uuid) >> 16)}};
  }

  // The groups are split from the world, and one of a single rank is not made.
  void create(Group group) {
    if (job_.size_[group] == 1) return;
    Membership member{.id = snapshot_.home,
                      .size = job_.size_[group],
                      .rank = job_.place(rank_, group),
                      .device = rank_ % kRanksPerNode,
                      .state = fault_ == Fault::NoShow ? MemberState::Creating : MemberState::Ready,
                      .origin = group == World ? Call::CommInitRank : Call::CommSplit,
                      .thread = snapshot_.pid};
    if (group != World) {
      member.parent = snapshot_.home;
      member.salt = combine(group, job_.first_member(rank_, group));
      member.id = combine(member.parent, member.salt);
    }
    membership_[group] = static_cast<uint32_t>(snapshot_.memberships.size());
    groups_.push_back(group);
    snapshot_.memberships.push_back(member);
    const Duration ago = fault_ == Fault::NoShow ? age_ : snapshot_.pulse - snapshot_.started;
    Operation operation{
        .id = groups_.size(), .arguments = {.call = member.origin}, .site = 1U + Done, .age = ago};
    operation.channel = channel(World, operation.arguments);
    operation.position = snapshot_.channels[operation.channel].issued + 1;
    record(operation, fault_ != Fault::NoShow);
  }

  uint32_t channel(Group group, const Arguments& arguments) {
    const Channel wanted{
        .membership = membership_[group], .flow = traits(arguments.call).flow, .peer = arguments.peer};
    const auto found = std::ranges::find_if(snapshot_.channels, [&](const Channel& known) {
      return known.membership == wanted.membership && known.flow == wanted.flow && known.peer == wanted.peer;
    });
    const auto index = static_cast<uint32_t>(found - snapshot_.channels.begin());
    if (found == snapshot_.channels.end()) snapshot_.channels.push_back(wanted);
    return index;
  }

  [[nodiscard]] Arguments arguments(Phase phase, Group group, bool last_step) const {
    Arguments arguments = kArguments[phase];
    if (has_peer(traits(arguments.call).flow))
      arguments.peer = job_.place(rank_, group) + (arguments.call == Call::Send ? 1 : -1);
    if (phase >= RingReceive) arguments.peer = (arguments.peer + job_.plan_.ranks) % job_.plan_.ranks;
    if (phase == Loss && last_step && fault_ == Fault::Mismatch && planted_) arguments.count += 1;
    if (phase == Loss && last_step && fault_ == Fault::Discord) arguments.count += rank_;
    return arguments;
  }

  // A host that has not stopped runs ahead of its GPU to the end of the step.
  void call(uint64_t step, Phase phase) {
    constexpr Group kGroups[] = {Pipeline, Tensor, Tensor, Pipeline, Data, World, World, World, World};
    const Group group = kGroups[phase];
    const bool last_step = step + 1 == job_.steps_;
    const bool finished = !last_step || phase < stop_;
    if (job_.size_[group] == 1 || (!finished && host_stops())) return;
    if (phase > Loss && (!last_step || fault_ != (phase == Destroy ? Fault::Teardown : Fault::Deadlock)))
      return;
    Operation operation{.id = (step + 1) * Done + phase,
                        .position = phase > Loss      ? 1
                                    : group == Tensor ? 2 * step + 1 + (phase - Gather)
                                                      : step + 1,
                        .arguments = arguments(phase, group, last_step),
                        .site = 1U + phase,
                        .age = age_ + static_cast<int64_t>(job_.steps_ - 1 - step) * kStepTime};
    if (operation.arguments.peer < 0 || operation.arguments.peer >= job_.size_[group]) return;
    operation.channel = channel(group, operation.arguments);
    record(operation, finished);
  }

  void record(Operation operation, bool finished) {
    Channel& channel = snapshot_.channels[operation.channel];
    operation.launch = operation.id;
    operation.thread = snapshot_.pid;
    operation.host_time = 12us;
    if (on_host(channel.flow)) {
      operation.host = finished ? HostState::Returned : HostState::Entered;
    } else {
      const bool reached = snapshot_.pending.empty() && !(planted_ && fault_ == Fault::DeviceStall);
      operation.stream = 0x55d0c8a41000;
      operation.gpu = finished ? GpuState::Finished : reached ? GpuState::Reached : GpuState::Queued;
      if (finished) operation.gpu_time = std::chrono::microseconds(20 + bytes(operation.arguments) / 40000);
    }
    if (channel.flow <= Flow::Recv) last_calls_[operation.channel] = operation;
    if (snapshot_.detail) {
      snapshot_.detail->history.push_back(operation);
      std::vector<Shape>& shapes = snapshot_.detail->shapes;
      const auto is_known = [&](const Shape& shape) {
        return shape.site == operation.site && signature(shape.arguments) == signature(operation.arguments);
      };
      // A call that is new in the last step is the odd one out; the others date from the first.
      const uint64_t first = finished ? 1 + (operation.site == 1U + Scatter ? 1 : 0) : operation.position;
      if (!on_host(channel.flow) && std::ranges::none_of(shapes, is_known))
        shapes.push_back({operation.channel, operation.arguments, operation.site, first});
    }
    channel.issued = operation.position;
    channel.quiet = operation.age;
    if (finished) channel.finished = operation.position;
    const auto same_communicator = [&](const Operation& earlier) {
      return snapshot_.channels[earlier.channel].membership == channel.membership;
    };
    operation.waited = operation.age;
    if (!finished && std::ranges::none_of(snapshot_.pending, same_communicator))
      snapshot_.pending.push_back(operation);
  }

  // With no marks, the last call of every channel may be pending.
  void forget_marks() {
    snapshot_.marks = Marks::Off;
    snapshot_.pending.clear();
    for (auto& [index, operation] : last_calls_) {
      snapshot_.channels[index].blind = true;
      snapshot_.channels[index].finished = operation.position;
      operation.gpu = GpuState::Unknown;
      operation.waited = operation.age;
      snapshot_.pending.push_back(operation);
    }
    if (!snapshot_.detail) return;
    snapshot_.detail->history.rewrite([](Operation& operation) {
      operation.gpu = GpuState::Unknown;
      operation.gpu_time = {};
      return true;
    });
  }

  // Those that a live file's slots hold, and the last few.
  void add_checkpoints(Channel& channel) const {
    if (channel.flow > Flow::Recv) return;
    const Group group = groups_[channel.membership];
    const uint64_t head = channel.issued;
    if (group == World && has_peer(channel.flow)) {
      channel.checkpoints = {{head}};
      channel.checkpoints[0].digest.add(head, signature(kArguments[RingSend]));
      return;
    }
    std::vector<uint64_t> positions;
    for (uint64_t bit = 1; bit <= head; bit *= 2)
      positions.push_back((head - bit) / (2 * bit) * (2 * bit) + bit);
    for (uint64_t back = 0; back <= kRecentCheckpoints; ++back) positions.push_back(head - back);
    std::ranges::sort(positions);
    positions.erase(std::ranges::unique(positions).begin(), positions.end());
    channel.checkpoints.reserve(positions.size());
    for (const uint64_t position : positions)
      channel.checkpoints.push_back({position, job_.digests_[group][position]});
    if (group != World) return;
    channel.checkpoints.back().digest = job_.digests_[group][head - 1];
    channel.checkpoints.back().digest.add(
        head,
        signature(last_calls_.at(static_cast<uint32_t>(&channel - snapshot_.channels.data())).arguments));
  }

  // The reporter, which is the lowest rank that runs, notes whom it has lost.
  void add_sightings() {
    if (rank_ != (job_.is_planted(0) ? 1 : 0)) return;
    if (fault_ != Fault::Dead && fault_ != Fault::Unresponsive && fault_ != Fault::Outage) return;
    for (const GlobalRank lost : job_.culprits())
      snapshot_.sightings.push_back(
          {instance(static_cast<int32_t>(lost)), fault_ != Fault::Unresponsive, stuck_for_});
  }

  const Job& job_;
  Fault fault_;
  int32_t rank_;
  Phase stop_;
  bool planted_;
  bool casualty_;  // its last sign of life is from when the hang began
  Duration stuck_for_;
  Duration age_;  // of the last step's calls
  Snapshot snapshot_;
  std::array<uint32_t, 4> membership_{};      // by group
  std::vector<Group> groups_;                 // by membership
  std::map<uint32_t, Operation> last_calls_;  // by channel
};

// Ranks are numbered through a tensor group first, then a data group, then the pipeline.
Job::Job(const Plan& plan) : plan_(plan), steps_(20000 + combine(plan.seed, 's') % 20000) {
  if (plan.ranks < 2) throw std::invalid_argument("a job that hangs has at least 2 ranks");
  culprit_ = static_cast<int32_t>(combine(plan.seed, 'r') % static_cast<uint64_t>(plan.ranks));
  const int32_t tensor = group_size(plan.ranks, 4);
  const int32_t stages = group_size(plan.ranks / tensor, 2);
  size_ = {plan.ranks, tensor, stages, plan.ranks / tensor / stages};
  stride_ = {1, 1, plan.ranks / stages, tensor};

  const std::vector<Phase> phases[] = {{Loss}, {Gather, Scatter}, {Send}, {Gradients}};
  for (const Group group : {World, Tensor, Pipeline, Data}) {
    std::vector<Digest>& digests = digests_[group];
    digests.resize(steps_ * phases[group].size() + 1);
    for (uint64_t position = 1; position < digests.size(); ++position) {
      digests[position] = digests[position - 1];
      digests[position].add(position,
                            signature(kArguments[phases[group][(position - 1) % phases[group].size()]]));
    }
  }

  const Phase common = plan.fault == Fault::None       ? Done
                       : plan.fault == Fault::Teardown ? Destroy
                       : plan.fault == Fault::Deadlock ? RingReceive
                                                       : Loss;
  stop_.assign(plan.ranks, common);
  if (plan.fault > Fault::DeviceStall) return;
  stop_[culprit_] = Gather;
  spread_waits();
}

int32_t Job::place(int32_t rank, Group group) const { return rank / stride_[group] % size_[group]; }

int32_t Job::first_member(int32_t rank, Group group) const {
  return rank - place(rank, group) * stride_[group];
}

// No member gets past a collective that one of them does not get past.
void Job::meet(int32_t first, Group group, Phase phase) {
  const auto stop = [&](int32_t place) -> Phase& { return stop_[first + place * stride_[group]]; };
  bool stuck = false;
  for (int32_t place = 0; place < size_[group]; ++place) stuck = stuck || stop(place) <= phase;
  for (int32_t place = 0; stuck && place < size_[group]; ++place) stop(place) = std::min(stop(place), phase);
}

void Job::spread_waits() {
  for (int32_t rank = 0; rank < plan_.ranks; ++rank) {
    if (place(rank, Tensor) == 0) meet(rank, Tensor, Gather);
    if (place(rank, Pipeline) + 1 < size_[Pipeline] && stop_[rank] <= Send)
      stop_[rank + stride_[Pipeline]] = Receive;
  }
  for (int32_t rank = 0; rank < plan_.ranks; ++rank) {
    if (place(rank, Data) == 0) meet(rank, Data, Gradients);
  }
}

bool Job::is_planted(int32_t rank) const {
  return plan_.fault >= Fault::Outage ? rank % 2 == 1 : rank == culprit_;
}

bool Job::has_record(int32_t rank) const { return plan_.fault != Fault::NoShow || !is_planted(rank); }

Snapshot Job::heartbeat(int32_t rank, Duration later, bool sightings) const {
  Snapshot snapshot = Writer(*this, rank, later).write(false, sightings);
  summarize(snapshot);
  return snapshot;
}

Snapshot Job::saved(int32_t rank, Duration later, bool sightings) const {
  Snapshot snapshot = Writer(*this, rank, later).write(true, sightings);
  snapshot.round = 1;
  return snapshot;
}

Verdict Job::verdict() const {
  constexpr Verdict kVerdicts[] = {
      Verdict::Missing,  Verdict::Dead,     Verdict::Unresponsive, Verdict::DeviceStall, Verdict::Mismatch,
      Verdict::Mismatch, Verdict::Deadlock, Verdict::Transport,    Verdict::Missing,     Verdict::Dead,
      Verdict::Missing,  Verdict::Missing,  Verdict::Healthy};
  return kVerdicts[static_cast<size_t>(plan_.fault)];
}

std::vector<GlobalRank> Job::culprits() const {
  const Fault fault = plan_.fault;
  if (fault == Fault::Transport || fault == Fault::None) return {};
  // Two ranks that disagree are a tie.
  const bool all =
      fault == Fault::Discord || fault == Fault::Deadlock || (fault == Fault::Mismatch && plan_.ranks == 2);
  std::vector<GlobalRank> ranks;
  for (int32_t rank = 0; rank < plan_.ranks; ++rank) {
    if (all || is_planted(rank)) ranks.push_back(GlobalRank{rank});
  }
  return ranks;
}

}  // namespace hangtrace::synthetic
