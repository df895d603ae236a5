#include "tests/property/oracle.h"

#include <algorithm>

#include "tests/property/evidence.h"

namespace hangtrace::model {
namespace {

Answer blame(Verdict verdict, const std::set<int>& ranks) { return {verdict, ranks, ranks}; }

// The ranks that have made another call than `slot` at its position.
std::set<int> opponents(const Execution& run, const Slot& slot) {
  std::set<int> ranks;
  for (const int index : run.queues[slot.queue].partners) {
    const Queue& partner = run.queues[index];
    if (run.times(partner, slot.position).entered != kNever &&
        !agree(slot.request.arguments, run.slot(partner, slot.position)->request.arguments))
      ranks.insert(partner.rank);
  }
  return ranks;
}

// All ranks but the faulty one agree, so it is outvoted by two and ties with one, unless parallel groups
// decide.
std::optional<Answer> find_mismatch(const Execution& run, int faulty) {
  for (const Slot& slot : run.ranks[faulty].slots) {
    if (run.ranks[faulty].steps[slot.step].entered == kNever) break;
    const std::set<int> others = opponents(run, slot);
    if (others.size() == 1) return Answer{Verdict::Mismatch, {faulty}, {faulty, *others.begin()}};
    if (others.size() > 1) return blame(Verdict::Mismatch, {faulty});
  }
  return std::nullopt;
}

// Whether its stream has reached the position, with nothing before it on the communicator.
bool has_reached(const Execution& run, const Queue& queue, uint64_t position) {
  if (run.times(queue, position).reached == kNever) return false;
  const Timeline& line = run.ranks[queue.rank];
  const int step = run.slot(queue, position)->step;
  return std::ranges::none_of(line.slots, [&](const Slot& slot) {
    return slot.step < step && slot.request.communicator == queue.communicator &&
           line.steps[slot.step].finished == kNever;
  });
}

enum class Follow : uint8_t { OldestStep, AllSteps };

// Adds the rank and all that it waits for, directly or not.
void follow_waits(const Execution& run, int rank, Follow follow, std::set<int>& found) {
  if (!found.insert(rank).second) return;
  const std::vector<Times>& steps = run.ranks[rank].steps;
  const auto oldest = std::ranges::find(steps, kNever, &Times::finished) - steps.begin();
  for (const Slot& slot : run.ranks[rank].slots) {
    if (follow == Follow::OldestStep && slot.step != oldest) continue;
    const Times& own = steps[slot.step];
    const bool connecting = own.entered != kNever && own.returned == kNever;
    const bool running = own.started != kNever || connecting;
    // A step that its stream has reached needs the absent ranks too, even if NCCL has not started it.
    if (own.finished != kNever || (!running && own.reached == kNever)) continue;
    for (const int index : run.queues[slot.queue].partners) {
      const Queue& partner = run.queues[index];
      const Times theirs = run.times(partner, slot.position);
      const bool holds_it_now = running && (connecting ? theirs.entered : theirs.started) == kNever;
      if (holds_it_now || (follow == Follow::AllSteps && !has_reached(run, partner, slot.position)))
        follow_waits(run, partner.rank, follow, found);
    }
  }
}

// Every wait leads to the faulty rank, so those that it waits for are on a cycle with it.
Answer judge_order(const World& world) {
  const int faulty = world.fault.rank;
  if (!world.execution.is_stuck(faulty)) return blame(Verdict::Missing, {faulty});
  Answer answer{Verdict::Deadlock};
  if (world.program.one_stream) follow_waits(world.execution, faulty, Follow::OldestStep, answer.must_blame);
  answer.must_blame.insert(faulty);
  follow_waits(world.execution, faulty, Follow::AllSteps, answer.may_blame);
  return answer;
}

// Whether no one order of the communicators fits the operations that the ranks have reached and not finished.
// Those could hold each other up inside NCCL, which would look like a stopped network.
bool orders_conflict(const Execution& run) {
  std::set<std::pair<int, int>> before;
  std::set<int> communicators;
  for (const Timeline& line : run.ranks) {
    std::vector<int> order;
    for (const Slot& slot : line.slots) {
      const int communicator = slot.request.communicator;
      if (line.steps[slot.step].reached == kNever || line.steps[slot.step].finished != kNever ||
          std::ranges::count(order, communicator) != 0)
        continue;
      for (const int earlier : order) before.emplace(earlier, communicator);
      order.push_back(communicator);
      communicators.insert(communicator);
    }
  }
  for (size_t round = 0; round < communicators.size(); ++round) {
    std::set<int> follow;
    for (const auto& [first, second] : before) follow.insert(second);
    std::erase_if(before, [&](const auto& pair) { return !follow.contains(pair.first); });
  }
  return !before.empty();
}

}  // namespace

Answer right_answer(const World& world) {
  const int faulty = world.fault.rank;
  if (world.fault.kind == FaultKind::None) return {};
  if (const auto mismatch = find_mismatch(world.execution, faulty)) return *mismatch;
  bool stuck = false;
  for (int rank = 0; rank < world.size(); ++rank) stuck = stuck || world.execution.is_stuck(rank);
  if (!stuck) return {};
  switch (world.fault.kind) {
    case FaultKind::StopsCalling:
    case FaultKind::Exits:
    case FaultKind::ExitsWithError:
      return blame(Verdict::Missing, {faulty});
    case FaultKind::Killed:
      return blame(has_neighbour(world, faulty) ? Verdict::Dead : Verdict::Unresponsive, {faulty});
    case FaultKind::Frozen:
      return blame(Verdict::Unresponsive, {faulty});
    case FaultKind::GpuStalls:
      return blame(Verdict::DeviceStall, {faulty});
    case FaultKind::NetworkStops:
      return {.verdict = Verdict::Transport, .may_be_unknown = orders_conflict(world.execution)};
    default:
      return judge_order(world);
  }
}

}  // namespace hangtrace::model
