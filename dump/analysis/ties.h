// Weighs what else is known about the sides of a mismatch than their sizes.
#pragma once

#include "dump/analysis/checkpoint_pool.h"
#include "dump/analysis/job.h"

namespace hangtrace {

struct Party {
  struct Member {
    uint32_t rank = 0;
    uint32_t channel = 0;
  };
  std::vector<Member> members;
  bool blamed = false;
};

struct Dispute {
  Mismatch mismatch;
  std::vector<Party> parties;  // one for each side; none is blamed if the minority is not known
  uint64_t agreed = 0;         // these two as the digests have them, before the operations were looked for
  uint64_t differed = 0;
  Digest common;  // at `agreed`
  bool is_tie = false;
  bool may_yet_be_broken = false;  // a parallel group has not got that far
  Duration age = Duration::max();
};

// A side that has just begun to handle an exception is at fault, however large it is. Otherwise a tie goes
// against the side that differs from the ranks in its role in parallel groups. The side that wins a tie comes
// first.
void weigh_other_evidence(const Job& job, const CheckpointPool& pool, Dispute& dispute);

}  // namespace hangtrace
