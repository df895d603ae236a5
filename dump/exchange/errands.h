// Carries out what a step of the protocol asks for.
#pragma once

#include "dump/exchange/exchange.h"

namespace hangtrace {

// This process and its neighbours, by their instances.
class Node {
 public:
  virtual ~Node() = default;

  // As a heartbeat has it, unless `history` is wanted, or `stacks` are and the process has some that still
  // hold.
  virtual Snapshot read(uint64_t instance, bool history, bool stacks) = 0;
  // What the process saved for the round, or its records if it could not. Nothing if it hands its dump in
  // itself.
  virtual std::optional<Snapshot> saved(uint64_t instance, uint32_t round) = 0;
};

// `in` is that of the step. It blocks as the exchange does.
Results run_errands(const Errands& errands, const Input& in, Node& node, Exchange& exchange);

}  // namespace hangtrace
