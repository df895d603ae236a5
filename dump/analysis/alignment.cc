#include "dump/analysis/alignment.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "dump/analysis/history.h"
#include "dump/analysis/omissions.h"
#include "dump/analysis/pinpoint.h"
#include "dump/analysis/ties.h"

namespace hangtrace {
namespace {

// One member's side of a sequence that all members must agree on.
struct Strand {
  uint32_t rank = 0;
  uint32_t index = 0;
  const Channel* channel = nullptr;
  const std::vector<Checkpoint>* recorded = &channel->checkpoints;
  std::vector<Checkpoint> derived;  // the recorded checkpoints, and one for each position in its history

  [[nodiscard]] const std::vector<Checkpoint>& checkpoints() const {
    return derived.empty() ? *recorded : derived;
  }
  [[nodiscard]] const Digest* digest_at(uint64_t position) const {
    return hangtrace::digest_at(checkpoints(), position);
  }
};

struct Sequence {
  std::vector<Strand> strands;
  size_t absent = 0;   // members that have not used the channel
  size_t unknown = 0;  // members whose side is not known
  bool unordered = false;

  void add(const Job& job, const Job::Member& member, Flow flow, int32_t peer) {
    const auto index = job.channel(member, flow, peer);
    if (job.membership(member).uncounted) {
      ++unknown;
    } else if (!index) {
      ++absent;
    } else {
      strands.push_back({member.rank, *index, &job.snapshot_of(member.rank).channels[*index]});
      unordered = unordered || strands.back().channel->unordered;
    }
  }
  [[nodiscard]] uint64_t key(const Digest& digest) const { return unordered ? digest.plain : digest.ordered; }
};

bool heads_agree(const Sequence& sequence) {
  const std::vector<Checkpoint>& first = sequence.strands.front().checkpoints();
  return !first.empty() && std::ranges::all_of(sequence.strands, [&](const Strand& strand) {
    return !strand.checkpoints().empty() && strand.checkpoints().back().position == first.back().position &&
           sequence.key(strand.checkpoints().back().digest) == sequence.key(first.back().digest);
  });
}

// The last checkpoint that all have in common, or 0. Digests are sums, so they also agree before it.
uint64_t last_common_position(const Sequence& sequence) {
  for (const Checkpoint& checkpoint : std::views::reverse(sequence.strands.front().checkpoints())) {
    const auto has_it = [&](const Strand& strand) {
      const Digest* digest = strand.digest_at(checkpoint.position);
      return digest != nullptr && *digest == checkpoint.digest;
    };
    if (!sequence.unordered && std::ranges::all_of(sequence.strands, has_it)) return checkpoint.position;
  }
  return 0;
}

// The first position at which digests differ and every strand that has come so far has one; failing that,
// the first at which any differ. 0 if none do.
uint64_t disputed_position(const Sequence& sequence) {
  struct Tally {
    uint64_t key;
    size_t count = 0;
    bool differs = false;
  };
  std::map<uint64_t, Tally> tallies;
  std::vector<uint64_t> heads;
  // Most strands have the same checkpoints as the one before.
  for (auto run = sequence.strands.begin(); run != sequence.strands.end();) {
    const std::vector<Checkpoint>& checkpoints = run->checkpoints();
    const auto end = std::find_if(run, sequence.strands.end(), [&](const Strand& strand) {
      return !same_checkpoints(strand.checkpoints(), checkpoints);
    });
    const auto count = static_cast<size_t>(end - run);
    heads.insert(heads.end(), count, checkpoints.empty() ? 0 : checkpoints.back().position);
    for (const Checkpoint& checkpoint : checkpoints) {
      const uint64_t key = sequence.key(checkpoint.digest);
      Tally& tally = tallies.try_emplace(checkpoint.position, Tally{key}).first->second;
      tally.count += count;
      tally.differs = tally.differs || tally.key != key;
    }
    run = end;
  }
  std::ranges::sort(heads);
  uint64_t first = 0;
  for (const auto& [position, tally] : tallies) {
    if (!tally.differs) continue;
    if (tally.count == static_cast<size_t>(heads.end() - std::ranges::lower_bound(heads, position)))
      return position;
    if (first == 0) first = position;
  }
  return first;
}

uint64_t last_agreement(const Sequence& sequence, const Strand& one, const Strand& other, uint64_t before) {
  uint64_t agreed = 0;
  for (const Checkpoint& checkpoint : one.checkpoints()) {
    const Digest* theirs = checkpoint.position < before ? other.digest_at(checkpoint.position) : nullptr;
    if (theirs != nullptr && sequence.key(*theirs) == sequence.key(checkpoint.digest))
      agreed = checkpoint.position;
  }
  return agreed;
}

std::optional<Dispute> judge(const Job& job, const Sequence& sequence, uint64_t position, bool overdue) {
  std::map<uint64_t, std::vector<const Strand*>> by_digest;
  size_t to_come = sequence.absent;
  size_t unknown = sequence.unknown;
  for (const Strand& strand : sequence.strands) {
    if (const Digest* digest = strand.digest_at(position)) {
      by_digest[sequence.key(*digest)].push_back(&strand);
      // A host that runs ahead makes its call long before anyone is late for it.
      overdue = overdue || (strand.channel->finished >= position &&
                            strand.channel->quiet >= job.snapshot_of(strand.rank).timeout);
    } else if (!job.snapshot_of(strand.rank).knows().all_state) {
      ++(strand.channel->issued < position ? to_come : unknown);
    } else {
      ++(strand.checkpoints().empty() || strand.checkpoints().back().position < position ? to_come : unknown);
    }
  }
  // A damaged snapshot may have two digests for one position, and so differ from itself.
  if (by_digest.size() < 2) return std::nullopt;
  if (to_come > 0 && !overdue && !job.ended) return std::nullopt;
  if (!overdue) unknown += to_come;

  std::vector<std::vector<const Strand*>> groups;
  groups.reserve(by_digest.size());
  for (auto& [key, group] : by_digest) {
    // The example is one whose detail is at hand.
    std::ranges::sort(group, {}, [&](const Strand* strand) {
      return std::pair(job.snapshot_of(strand->rank).detail == nullptr, job.ranks[strand->rank].label);
    });
    groups.push_back(std::move(group));
  }
  std::ranges::sort(groups, {}, [&](const auto& group) {
    return std::pair(-static_cast<int64_t>(group.size()), job.ranks[group.front()->rank].label);
  });

  Dispute dispute;
  Mismatch& mismatch = dispute.mismatch;
  mismatch.differed = position;
  mismatch.agreed = last_agreement(sequence, *groups[0].front(), *groups[1].front(), position);
  const bool majority = groups[0].size() > groups[1].size() + unknown;
  dispute.agreed = mismatch.agreed;
  dispute.differed = position;
  dispute.is_tie = !majority && unknown == 0 && !sequence.unordered;
  for (const auto& group : groups) {
    Party& party = dispute.parties.emplace_back();
    Side& side = mismatch.sides.emplace_back(Side{{}, job.info(group.front()->rank), group.front()->index});
    side.digest = *group.front()->digest_at(position);
    party.blamed = majority ? &group != groups.data() : unknown == 0;
    for (const Strand* strand : group) {
      side.ranks.push_back(job.ranks[strand->rank].label);
      party.members.push_back({strand->rank, strand->index});
    }
    std::ranges::sort(side.ranks);
  }
  if (mismatch.agreed != 0) dispute.common = *groups[0].front()->digest_at(mismatch.agreed);
  pinpoint(mismatch);
  const uint64_t first = mismatch.position != 0 ? mismatch.position : position;
  mismatch.finished = std::ranges::all_of(sequence.strands, [&](const Strand& strand) {
    return strand.channel->finished >= first && !strand.channel->blind;
  });
  const auto& example = mismatch.sides[0].operation;
  if (example && example->id != 0) dispute.age = example->age;
  return dispute;
}

std::optional<Dispute> compare(const Job& job, const CheckpointPool& pool, Sequence& sequence, bool overdue) {
  // A rank without marks does not see the replays that its peers count.
  if (std::ranges::any_of(sequence.strands, [](const Strand& strand) { return strand.channel->replayed; })) {
    sequence.unknown += std::erase_if(sequence.strands, [](const Strand& strand) {
      return strand.channel->blind && !strand.channel->replayed;
    });
  }
  if (sequence.strands.size() < 2 || heads_agree(sequence)) return std::nullopt;
  for (Strand& strand : sequence.strands) strand.recorded = &pool.of(*strand.channel);
  const uint64_t floor = last_common_position(sequence);
  for (Strand& strand : sequence.strands)
    strand.derived = derive_checkpoints(job.snapshot_of(strand.rank), strand.index, *strand.recorded, floor);
  const uint64_t position = disputed_position(sequence);
  return position != 0 ? judge(job, sequence, position, overdue) : std::nullopt;
}

// Whether the sides may only have spelt one exchange in different ways.
bool may_be_spelling(const Mismatch& mismatch, bool overdue) {
  const auto is_plain_collective = [](const Side& side) {
    return side.operation && !traits(side.operation->arguments.call).expands &&
           !has_peer(traits(side.operation->arguments.call).flow);
  };
  const bool is_plain =
      mismatch.agreed + 1 == mismatch.position && std::ranges::all_of(mismatch.sides, is_plain_collective);
  return !is_plain && (mismatch.finished || !overdue);
}

}  // namespace

bool find_mismatch(const Job& job, const CheckpointPool& pool, bool overdue, Report& report) {
  std::optional<Dispute> earliest;
  const auto consider = [&](const Job::Communicator& communicator, Sequence& sequence) {
    std::optional<Dispute> dispute = compare(job, pool, sequence, overdue);
    if (dispute && communicator.may_be_mixed &&
        may_be_spelling(dispute->mismatch, overdue && !communicator.mixed)) {
      for (const Side& side : dispute->mismatch.sides) {
        if (communicator.mixed || side.example.snapshot->detail) continue;
        report.unchecked = communicator.id;
        report.unchecked_sides.push_back(side.example.snapshot);
      }
      return;
    }
    if (dispute && (!earliest || dispute->age > earliest->age)) earliest = std::move(dispute);
  };
  for (const Job::Communicator& communicator : job.communicators) {
    Sequence sequence;
    sequence.strands.reserve(communicator.members.size());
    sequence.unknown = static_cast<size_t>(communicator.size) -
                       std::min<size_t>(communicator.members.size(), communicator.size);
    for (const Job::Member& member : communicator.members) sequence.add(job, member, Flow::Collective, 0);
    consider(communicator, sequence);
  }
  for (const Job::Process& process : job.processes) {
    for (const Channel& channel : process.snapshot->channels) {
      if (channel.flow != Flow::Send) continue;
      const int32_t place = process.snapshot->memberships[channel.membership].rank;
      const Job::Communicator& communicator = job.communicators[process.communicator_of[channel.membership]];
      const Job::Member* receiver = communicator.at(channel.peer);
      if (receiver == nullptr) continue;
      Sequence sequence;
      sequence.strands.reserve(2);
      sequence.add(job, {place, process.rank_of[channel.membership], channel.membership}, Flow::Send,
                   channel.peer);
      sequence.add(job, *receiver, Flow::Recv, place);
      consider(communicator, sequence);
    }
  }
  if (!earliest) return false;

  weigh_other_evidence(job, pool, *earliest);
  const bool decided = std::ranges::any_of(earliest->parties, &Party::blamed);
  report.verdict = decided ? Verdict::Mismatch : Verdict::Unknown;
  report.cause = decided ? Cause::Disagrees : Cause::NoMajority;
  report.provisional =
      !decided || (earliest->may_yet_be_broken && std::ranges::all_of(earliest->parties, &Party::blamed));
  // A mismatch that finished does not explain what is stuck now.
  report.others = earliest->mismatch.finished ? report.culprits : std::vector<Culprit>();
  report.culprits.clear();
  for (const Party& party : earliest->parties) {
    for (const Party::Member& member : party.members) {
      if (party.blamed) report.culprits.push_back({job.info(member.rank), Cause::Disagrees});
    }
  }
  earliest->mismatch.race = find_race(earliest->mismatch);
  report.omission = find_omission(earliest->mismatch, decided && !earliest->parties[0].blamed);
  report.mismatch = std::move(earliest->mismatch);
  return true;
}

}  // namespace hangtrace
