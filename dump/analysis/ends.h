// Step four: what each end of the wait graph means.
#pragma once

#include "dump/analysis/wait_graph.h"

namespace hangtrace {

struct Ending {
  Verdict verdict = Verdict::Unknown;
  Cause cause = Cause::NotCalled;
  std::vector<Culprit> culprits;
  std::vector<uint32_t> nodes;
  bool provisional = false;
  std::vector<Order> orders;
  bool went_first = false;  // its culprit stands for every rank that has failed
  bool guessed = false;     // as in a Report

  [[nodiscard]] bool is_crash() const {
    return (cause == Cause::Gone || cause == Cause::Exited) && culprits.front().rank.crashed();
  }
};

Verdict verdict_of(Cause cause);
inline bool may_be_the_network(Cause cause) {
  return verdict_of(cause) == Verdict::Transport || cause == Cause::Stretch;
}

// Gravest first. Empty if what looked stuck has only just been joined by its last member.
std::vector<Ending> classify_ends(const Job& job, const Launches& launches, const WaitGraph& graph,
                                  size_t roots);

}  // namespace hangtrace
