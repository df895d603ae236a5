#include "tools/inspector/verbs/diff/pairing.h"

#include <algorithm>
#include <map>

#include "dump/analysis/history.h"
#include "dump/analysis/omissions.h"
#include "tools/inspector/verbs/diff/edits.h"

namespace hangtrace::inspector::history {
namespace {

using Pairings = Sides<std::vector<Pairing>>;
using Held = std::map<uint64_t, size_t>;  // by position, an index into the timeline

Held held_by(const Timeline& timeline, std::optional<uint32_t> channel) {
  Held held;
  for (size_t index = 0; index < timeline.entries.size(); ++index) {
    const Operation& operation = timeline.entries[index].operation;
    if (operation.channel == channel && operation.position != 0) held[operation.position] = index;
  }
  return held;
}

// Flight Recorder does not know the size of every operation.
bool may_be_equal(const Arguments& left, const Arguments& right) {
  return (left.type == kUnrecorded || right.type == kUnrecorded) &&
         (left.call == right.call || has_peer(traits(left.call).flow));
}

class SequencePairer {
 public:
  SequencePairer(const Sides<Timeline>& timelines, const Sequence& sequence, Pairings& pairings)
      : timelines_(timelines),
        sequence_(sequence),
        pairings_(pairings),
        held_{held_by(timelines[0], sequence.channels[0]), held_by(timelines[1], sequence.channels[1])} {}

  // A history has holes where a ring has moved on, so each stretch that both ranks hold is aligned by itself.
  void pair_up() {
    for (const size_t side : {0, 1}) {
      for (const auto& [position, index] : held_[side]) {
        const bool ahead = position > sequence_.issued[1 - side];
        pairings_[side][index] = {ahead ? Relation::Ahead : Relation::Unpaired, std::nullopt, &sequence_};
      }
    }
    uint64_t next = 0;
    for (const auto& [position, index] : held_[0]) {
      if (position < next || !knows(0, position) || !knows(1, position)) continue;
      const Sides<std::vector<size_t>> runs{run_from(0, position), run_from(1, position)};
      pair_stretch(runs, position);
      next = position + std::max(runs[0].size(), runs[1].size());
    }
  }

 private:
  [[nodiscard]] const Operation& operation(size_t side, size_t index) const {
    return timelines_[side].entries[index].operation;
  }

  [[nodiscard]] bool knows(size_t side, uint64_t position) const {
    const auto found = held_[side].find(position);
    return found != held_[side].end() && operation(side, found->second).arguments.call != Call::Unknown;
  }

  [[nodiscard]] std::vector<size_t> run_from(size_t side, uint64_t position) const {
    std::vector<size_t> run;
    for (; knows(side, position); ++position) run.push_back(held_[side].at(position));
    return run;
  }

  [[nodiscard]] std::vector<Token> tokens(size_t side, const std::vector<size_t>& run) const {
    std::map<uint32_t, uint64_t> keys;
    std::vector<Token> tokens;
    tokens.reserve(run.size());
    for (const size_t index : run) {
      const Operation& call = operation(side, index);
      const auto [key, added] = keys.try_emplace(call.site);
      if (added && !has_peer(sequence_.flow)) key->second = site_key(timelines_[side].snapshot(), call.site);
      tokens.push_back({signature(call.arguments), key->second});
    }
    return tokens;
  }

  void pair_stretch(const Sides<std::vector<size_t>>& runs, uint64_t start) {
    const std::vector<Edit> in_step(std::min(runs[0].size(), runs[1].size()), Edit::Same);
    Sides<std::vector<Token>> calls{tokens(0, runs[0]), tokens(1, runs[1])};
    for (size_t i = 0; i < in_step.size(); ++i) {
      if (may_be_equal(operation(0, runs[0][i]).arguments, operation(1, runs[1][i]).arguments))
        calls[1][i].signature = calls[0][i].signature;
    }
    std::vector<Edit> edits = sequence_.unordered ? in_step : align(calls[0], calls[1]);
    const bool by_site = edits == in_step && !sequence_.dispute && !sequence_.unordered;
    if (by_site) add_omission(edits, runs, start);
    // After a call that was skipped long ago the runs begin out of step, which is no new insertion.
    Sides<size_t> from{};
    if (sequence_.dispute && sequence_.dispute->agreed + 1 < start) from = take_leading_gap(edits, calls);
    apply(edits, runs, from, start, by_site);
  }

  // Where all arguments agree, the analysis may still tell from the call sites that the shorter one skipped a
  // call.
  void add_omission(std::vector<Edit>& edits, const Sides<std::vector<size_t>>& runs, uint64_t start) const {
    const size_t longer = runs[0].size() > runs[1].size() ? 0 : 1;
    const size_t shorter = 1 - longer;
    if (sequence_.flow != Flow::Collective || runs[0].size() == runs[1].size() ||
        !is_whole(shorter, runs, start))
      return;
    const std::optional<Omission> omission =
        find_omission({timelines_[longer].rank, operation(longer, runs[longer][edits.size()])},
                      timelines_[shorter].rank, *sequence_.channels[shorter]);
    if (!omission || omission->count != 1 || omission->call.operation.position < start) return;
    const uint64_t offset = omission->call.operation.position - start;
    // The calls after it then have other partners, which must fit as well.
    for (size_t i = offset; i < edits.size(); ++i) {
      if (signature(operation(longer, runs[longer][i + 1]).arguments) !=
          signature(operation(shorter, runs[shorter][i]).arguments))
        return;
    }
    edits.insert(edits.begin() + static_cast<ptrdiff_t>(offset),
                 longer == 0 ? Edit::LeftOnly : Edit::RightOnly);
  }

  // Whether the run goes up to the rank's last call.
  [[nodiscard]] bool is_whole(size_t side, const Sides<std::vector<size_t>>& runs, uint64_t start) const {
    return start + runs[side].size() > sequence_.issued[side];
  }

  void apply(const std::vector<Edit>& edits, const Sides<std::vector<size_t>>& runs, Sides<size_t> at,
             uint64_t start, bool by_site) {
    for (const Edit edit : edits) {
      if (edit == Edit::LeftOnly || edit == Edit::RightOnly) {
        const size_t side = edit == Edit::LeftOnly ? 0 : 1;
        pairings_[side][runs[side][at[side]++]] = {Relation::Inserted, std::nullopt, &sequence_, by_site};
        continue;
      }
      const Sides<size_t> pair{runs[0][at[0]++], runs[1][at[1]++]};
      const Arguments& left = operation(0, pair[0]).arguments;
      const Arguments& right = operation(1, pair[1]).arguments;
      // One rank may abort where the other destroys, which is neither a disagreement nor the same.
      if (sequence_.flow == Flow::Teardown && left.call != right.call) continue;
      const bool swapped = sequence_.unordered && signature(left) != signature(right);
      const Relation relation = edit == Edit::Changed ? Relation::Changed
                                : swapped             ? Relation::Reordered
                                                      : Relation::Same;
      for (const size_t side : {0, 1}) pairings_[side][pair[side]] = {relation, pair[1 - side], &sequence_};
    }
    for (const size_t side : {0, 1}) {
      if (!is_whole(1 - side, runs, start)) continue;
      for (size_t i = at[side]; i < runs[side].size(); ++i)
        pairings_[side][runs[side][i]].relation = Relation::Ahead;
    }
  }

  const Sides<Timeline>& timelines_;
  const Sequence& sequence_;
  Pairings& pairings_;
  Sides<Held> held_;
};

// The first operation that the rank is stuck in because the other has not got there.
std::optional<size_t> waits_for_the_other(const Sides<Timeline>& timelines, const Pairings& pairings,
                                          size_t side) {
  for (size_t index = 0; index < pairings[side].size(); ++index) {
    const Pairing& pairing = pairings[side][index];
    if (!timelines[side].entries[index].stuck) continue;
    if (pairing.relation == Relation::Ahead) return index;
    if (pairing.relation != Relation::Same) continue;
    const Entry& partner = timelines[1 - side].entries[*pairing.partner];
    if (partner.progress == Progress::Queued && !partner.stuck) return index;
  }
  return std::nullopt;
}

// Pairing by communicator would hide the opposite order, so these calls are put side by side as they were
// made.
void cross(const Sides<Timeline>& timelines, Pairings& pairings) {
  const Sides<std::optional<size_t>> waits{waits_for_the_other(timelines, pairings, 0),
                                           waits_for_the_other(timelines, pairings, 1)};
  if (!waits[0] || !waits[1]) return;
  const Sides<std::optional<size_t>> awaited{pairings[1][*waits[1]].partner, pairings[0][*waits[0]].partner};
  for (const auto& pair : {waits, awaited}) {
    for (const size_t side : {0, 1}) {
      if (!pair[side]) continue;
      pairings[side][*pair[side]].relation = Relation::Crossed;
      pairings[side][*pair[side]].partner = pair[1 - side];
    }
  }
}

}  // namespace

Pairings pair_up(const Sides<Timeline>& timelines, std::span<const Sequence> sequences) {
  Pairings pairings{std::vector<Pairing>(timelines[0].entries.size()),
                    std::vector<Pairing>(timelines[1].entries.size())};
  for (const Sequence& sequence : sequences) {
    if (sequence.comparable) SequencePairer(timelines, sequence, pairings).pair_up();
  }
  cross(timelines, pairings);
  return pairings;
}

bool holds_dispute(const Sides<Timeline>& timelines, const Sequence& sequence) {
  const auto holds = [&](size_t side) {
    return std::ranges::any_of(timelines[side].entries, [&](const Entry& entry) {
      const Operation& operation = entry.operation;
      return operation.channel == sequence.channels[side] &&
             operation.position == sequence.dispute->position && operation.arguments.call != Call::Unknown;
    });
  };
  return sequence.dispute && !sequence.unordered &&
         sequence.dispute->position == sequence.dispute->agreed + 1 && holds(0) && holds(1);
}

}  // namespace hangtrace::inspector::history
