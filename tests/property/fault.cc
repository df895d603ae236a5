#include "tests/property/fault.h"

#include <algorithm>

namespace hangtrace::model {
namespace {

// Returns false, and changes nothing, if the call has no such argument.
bool alter(FaultKind kind, Arguments& arguments, int size) {
  const CallTraits& call = traits(arguments.call);
  if (kind == FaultKind::OtherSendSize ? call.flow != Flow::Send : call.flow != Flow::Collective)
    return false;
  switch (kind) {
    case FaultKind::OtherOperation:
      arguments.call = arguments.call == Call::AllReduce ? Call::AllGather : Call::AllReduce;
      arguments.peer = 0;
      return true;
    case FaultKind::OtherType:
      if (call.reduces) arguments.type = arguments.type == 7 ? 2 : 7;
      return call.reduces;
    case FaultKind::OtherRoot:
      if (call.rooted) arguments.peer = (arguments.peer + 1) % size;
      return call.rooted;
    case FaultKind::OtherReduction:
      if (call.reduces) arguments.reduction = arguments.reduction == 0 ? 3 : 0;
      return call.reduces;
    default:
      arguments.count *= 3;
      return true;
  }
}

bool share_a_communicator(const Step& one, const Step& other) {
  return std::ranges::any_of(one.requests, [&](const Request& request) {
    return std::ranges::count(other.requests, request.communicator, &Request::communicator) != 0;
  });
}

// Some time between a step's call and its end.
Duration during(const Execution& healthy, const Fault& fault, Dice& dice) {
  const Times times = healthy.ranks[fault.rank].steps[fault.step];
  return times.entered + dice.up_to(times.finished - times.entered);
}

bool apply(const Fault& fault, Program& program, const Execution& healthy, Dice& dice) {
  Process& process = program.ranks[fault.rank];
  const auto step = process.steps.begin() + fault.step;
  if (step->creates()) return false;
  // Whom such a barrier needs is not seen, so a wrong order among them has no one right answer.
  const bool reorders = fault.kind == FaultKind::SkipsCall || fault.kind == FaultKind::SwapsCommunicators;
  if (reorders ? program.waits_outside : step->is_outside() && fault.kind >= FaultKind::GpuStalls)
    return false;
  const auto request = step->requests.begin() + dice.below(step->requests.size());
  // NCCL rejects a group whose transfers to the rank itself do not pair up.
  if (has_peer(request->flow()) &&
      program.communicators[request->communicator][request->arguments.peer] == fault.rank)
    return false;
  switch (fault.kind) {
    case FaultKind::StopsCalling:
    case FaultKind::Exits:
    case FaultKind::ExitsWithError:
      process.steps.erase(step, process.steps.end());
      process.exits = fault.kind != FaultKind::StopsCalling;
      process.exit_status = fault.kind == FaultKind::ExitsWithError ? 1 : 0;
      return true;
    case FaultKind::Killed:
    case FaultKind::Frozen:
      process.halts = during(healthy, fault, dice);
      return true;
    case FaultKind::GpuStalls:
      step->kernel = kNever;
      return true;
    case FaultKind::SkipsCall:
      step->requests.erase(request);
      if (step->requests.empty()) process.steps.erase(step);
      return true;
    case FaultKind::SwapsCommunicators:
      if (step + 1 == process.steps.end() || share_a_communicator(step[0], step[1])) return false;
      std::swap(step[0], step[1]);
      return true;
    case FaultKind::NetworkStops:
      program.network_stops = during(healthy, fault, dice);
      return true;
    default:
      return alter(fault.kind, request->arguments,
                   static_cast<int>(program.communicators[request->communicator].size()));
  }
}

}  // namespace

Fault plant(Program& program, const Execution& healthy, Dice& dice) {
  constexpr int kAttempts = 16;
  for (;;) {
    Fault fault{static_cast<FaultKind>(1 + dice.below(kFaultNames.size() - 1))};
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      fault.rank = dice.below(program.ranks.size());
      fault.step = dice.below(program.ranks[fault.rank].steps.size());
      if (apply(fault, program, healthy, dice)) return fault;
    }
  }
}

}  // namespace hangtrace::model
