#include "tests/property/execution.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <tuple>
#include <utility>

namespace hangtrace::model {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kBufferedBytes = 4096;
constexpr Duration kCallTime = 5us;

Duration after(Duration time, Duration delay) {
  return std::max(time, delay) == kNever ? kNever : time + delay;
}

// Every moment is the latest of those it depends on, plus a delay. Moments are filled in until no more
// can be, and the rest never come.
class Machine {
 public:
  explicit Machine(const Program& program) : program_(program), first_slots_(program.ranks.size()) {
    run_.ranks.resize(program.ranks.size());
    for (int rank = 0; rank < std::ssize(program.ranks); ++rank) enqueue(rank);
    for (size_t i = 0; i < run_.queues.size(); ++i) pair_up(i);
  }

  Execution run() && {
    while (std::exchange(moved_, false)) {
      for (int rank = 0; rank < std::ssize(run_.ranks); ++rank) advance(rank);
    }
    return std::move(run_);
  }

 private:
  int queue_of(int rank, int communicator, Flow flow, int peer) {
    const auto [entry, is_new] = queues_.try_emplace({rank, communicator, flow, peer}, run_.queues.size());
    if (is_new) run_.queues.push_back({rank, communicator, flow, peer});
    return entry->second;
  }

  void enqueue(int rank) {
    const Process& process = program_.ranks[rank];
    Timeline& line = run_.ranks[rank];
    line.steps.resize(process.steps.size());
    line.halted = process.halts;
    if (process.halts != kNever) run_.end = process.halts;
    for (int step = 0; step < std::ssize(process.steps); ++step) {
      first_slots_[rank].push_back(line.slots.size());
      for (const Request& request : process.steps[step].requests) {
        const int peer = has_peer(request.flow()) ? request.arguments.peer : 0;
        const int queue = queue_of(rank, request.communicator, request.flow(), peer);
        run_.queues[queue].slots.push_back(static_cast<int>(line.slots.size()));
        line.slots.push_back({step, request, queue, run_.queues[queue].slots.size()});
      }
    }
    first_slots_[rank].push_back(line.slots.size());
  }

  void pair_up(size_t index) {
    const Queue own = run_.queues[index];
    const std::vector<int>& members = program_.communicators[own.communicator];
    std::vector<int> partners;
    if (has_peer(own.flow)) {
      partners.push_back(queue_of(members[own.peer], own.communicator,
                                  own.flow == Flow::Send ? Flow::Recv : Flow::Send,
                                  program_.rank_in(own.communicator, own.rank)));
    } else {
      for (const int member : members) partners.push_back(queue_of(member, own.communicator, own.flow, 0));
    }
    run_.queues[index].partners = std::move(partners);
  }

  [[nodiscard]] std::span<const Slot> slots_of(int rank, size_t step) const {
    const Slot* slots = run_.ranks[rank].slots.data();
    return {slots + first_slots_[rank][step], slots + first_slots_[rank][step + 1]};
  }

  [[nodiscard]] Duration returns(int rank, size_t step) const {
    Duration time = run_.ranks[rank].steps[step].entered;
    for (const Slot& slot : slots_of(rank, step)) {
      if (!on_host(slot.request.flow()) && !(program_.connects_lazily && slot.position == 1)) continue;
      for (const int partner : run_.queues[slot.queue].partners) {
        time = std::max(time, run_.times(run_.queues[partner], slot.position).entered);
        if (time == kNever) return kNever;
      }
    }
    return after(time, kCallTime);
  }

  // The position that a partner has to start before the slot can finish. A buffer holds one operation.
  [[nodiscard]] uint64_t needed(const Slot& slot) const {
    const Queue& queue = run_.queues[slot.queue];
    const Arguments& arguments = slot.request.arguments;
    const bool gives = queue.flow == Flow::Send ||
                       (arguments.call == Call::Broadcast &&
                        program_.communicators[queue.communicator][arguments.peer] == queue.rank);
    return slot.position - (gives && program_.buffers && bytes(arguments) <= kBufferedBytes ? 1 : 0);
  }

  [[nodiscard]] Duration finishes(int rank, size_t step) const {
    Duration time = run_.ranks[rank].steps[step].started;
    Duration deadline = program_.network_stops;
    for (const Slot& slot : slots_of(rank, step)) {
      const uint64_t position = needed(slot);
      if (position == 0) continue;
      for (const int index : run_.queues[slot.queue].partners) {
        const Queue& partner = run_.queues[index];
        time = std::max(time, run_.times(partner, position).started);
        if (time == kNever) return kNever;
        deadline = std::min(deadline, run_.ranks[partner.rank].halted);
        if (program_.mismatch_hangs && position == slot.position &&
            !agree(slot.request.arguments, run_.slot(partner, position)->request.arguments))
          return kNever;
      }
    }
    time = after(time, program_.ranks[rank].steps[step].transfer);
    return time <= deadline ? time : kNever;
  }

  void advance(int rank) {
    const Process& process = program_.ranks[rank];
    Timeline& line = run_.ranks[rank];
    const auto settle = [&](Duration& moment, Duration time) {
      if (moment != kNever || time >= line.halted) return;
      moment = time;
      moved_ = true;
      run_.end = std::max(run_.end, time);
    };
    // When each of these is next free.
    Duration host{};
    Duration gpu{};
    std::array<Duration, kStreams> streams{};
    std::vector<Duration> communicators(program_.communicators.size());

    for (size_t i = 0; i < process.steps.size(); ++i) {
      const Step& step = process.steps[i];
      Times& times = line.steps[i];
      settle(times.entered, after(host, step.think));
      if (times.entered == kNever) return;
      if (times.returned == kNever) settle(times.returned, returns(rank, i));
      host = times.returned;
      if (step.creates() || step.is_outside()) {
        times.reached = times.started = times.entered;
        times.finished = times.returned;
        continue;
      }
      settle(times.reached,
             after(std::max(times.entered, step.joins ? gpu : streams[step.stream]), step.kernel));
      Duration start = std::max(times.reached, times.returned);
      for (const Request& request : step.requests)
        start = std::max(start, communicators[request.communicator]);
      settle(times.started, start);
      if (times.started != kNever && times.finished == kNever) settle(times.finished, finishes(rank, i));
      for (const Request& request : step.requests) communicators[request.communicator] = times.finished;
      streams[step.stream] = times.finished;
      gpu = std::max(gpu, times.finished);
      if (step.synchronises) host = times.finished;
    }
    if (process.exits && process.halts == kNever) settle(line.exited, after(std::max(host, gpu), kCallTime));
  }

  const Program& program_;
  Execution run_;
  std::map<std::tuple<int, int, Flow, int>, int> queues_;
  std::vector<std::vector<size_t>> first_slots_;  // by rank and step
  bool moved_ = true;
};

}  // namespace

const Slot* Execution::slot(const Queue& queue, uint64_t position) const {
  return position <= queue.slots.size() ? &ranks[queue.rank].slots[queue.slots[position - 1]] : nullptr;
}

Times Execution::times(const Queue& queue, uint64_t position) const {
  const Slot* found = slot(queue, position);
  return found != nullptr ? ranks[queue.rank].steps[found->step] : Times{};
}

bool Execution::is_stuck(int rank) const {
  return ranks[rank].halted == kNever && std::ranges::any_of(ranks[rank].steps, [](const Times& times) {
           return times.entered != kNever && times.finished == kNever;
         });
}

bool agree(const Arguments& one, const Arguments& other) {
  const CallTraits& call = traits(one.call);
  if (has_peer(call.flow)) return bytes(one) == bytes(other);
  if (one.call != other.call || one.peer != other.peer) return false;
  if (!call.reduces) return bytes(one) == bytes(other);
  return one.count == other.count && one.type == other.type && one.reduction == other.reduction;
}

Execution execute(const Program& program) { return Machine(program).run(); }

Duration longest_wait(const Execution& execution, const Program& program) {
  Duration longest{};
  for (size_t rank = 0; rank < execution.ranks.size(); ++rank) {
    std::array<Duration, kStreams> streams{};
    for (size_t i = 0; i < execution.ranks[rank].steps.size(); ++i) {
      const Times& times = execution.ranks[rank].steps[i];
      if (program.ranks[rank].steps[i].is_outside()) {
        if (times.returned != kNever) longest = std::max(longest, times.returned - times.entered);
        continue;
      }
      Duration& stream = streams[program.ranks[rank].steps[i].stream];
      for (const Duration time : {times.returned, times.reached, times.started, times.finished}) {
        if (time != kNever) longest = std::max(longest, time - std::max(times.entered, stream));
      }
      stream = times.finished;
    }
  }
  return longest;
}

void stretch(Execution& execution, double factor) {
  const auto scale = [factor](auto&... times) {
    ((times = times == kNever ? kNever : std::chrono::duration_cast<Duration>(times * factor)), ...);
  };
  scale(execution.end);
  for (Timeline& line : execution.ranks) {
    scale(line.exited, line.halted);
    for (Times& times : line.steps)
      scale(times.entered, times.returned, times.reached, times.started, times.finished);
  }
}

}  // namespace hangtrace::model
