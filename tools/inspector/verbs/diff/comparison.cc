#include "tools/inspector/verbs/diff/comparison.h"

#include <algorithm>

#include "tools/inspector/verbs/diff/pairing.h"

namespace hangtrace::inspector::history {
namespace {

constexpr size_t kStuckShown = 8;

// Of the operations without a counterpart, these say what keeps a rank, or how it ended.
bool is_telling(const Timeline& timeline, size_t index) {
  const Entry& entry = timeline.entries[index];
  return entry.stuck || (entry.unfinished() && entry.progress != Progress::Queued) ||
         index + 1 == timeline.entries.size();
}

// A group has no order, nor do replays; and a send and a receive may be posted in either.
bool is_reordered(const Row& earlier, const Row& row) {
  if (earlier.entries[1] < row.entries[1] || earlier.sequence->communicator == row.sequence->communicator)
    return false;
  const auto ordered = [&](size_t side) {
    const Operation& one = earlier.entries[side]->operation;
    const Operation& other = row.entries[side]->operation;
    return one.id != 0 && other.id != 0 && one.launch != other.launch;
  };
  return ordered(0) && ordered(1);
}

std::vector<Row> merge(const Sides<Timeline>& timelines, const Sides<std::vector<Pairing>>& pairings) {
  std::vector<Row> rows;
  const auto add_single = [&](size_t side, size_t index) {
    const Pairing& pairing = pairings[side][index];
    if (pairing.partner || (pairing.relation == Relation::Unpaired && !is_telling(timelines[side], index)))
      return;
    rows.push_back({{}, pairing.relation, pairing.sequence, pairing.by_site});
    rows.back().entries[side] = &timelines[side].entries[index];
  };
  size_t right = 0;
  Row furthest;  // the pair that is latest on the right
  for (size_t left = 0; left < pairings[0].size(); ++left) {
    const Pairing& pairing = pairings[0][left];
    add_single(0, left);
    if (!pairing.partner) continue;
    for (; right < *pairing.partner; ++right) add_single(1, right);
    Row row{{&timelines[0].entries[left], &timelines[1].entries[*pairing.partner]},
            pairing.relation,
            pairing.sequence};
    if (furthest.sequence == nullptr || furthest.entries[1] < row.entries[1]) {
      furthest = row;
    } else if (row.relation == Relation::Same && is_reordered(furthest, row)) {
      row.relation = Relation::Reordered;
    }
    rows.push_back(row);
  }
  for (; right < pairings[1].size(); ++right) add_single(1, right);
  return rows;
}

// Each rank's operations, with the last ones level.
std::vector<Row> side_by_side(const Sides<Timeline>& timelines) {
  std::vector<Row> rows(std::max(timelines[0].entries.size(), timelines[1].entries.size()));
  for (const size_t side : {0, 1}) {
    size_t row = rows.size() - timelines[side].entries.size();
    for (const Entry& entry : timelines[side].entries) rows[row++].entries[side] = &entry;
  }
  return rows;
}

template <class Test>
bool focus_on(Comparison& comparison, Outcome outcome, Test test) {
  const auto row = std::ranges::find_if(comparison.rows, test);
  if (row == comparison.rows.end()) return false;
  comparison.outcome = outcome;
  comparison.sequence = row->sequence;
  comparison.focus = static_cast<size_t>(row - comparison.rows.begin());
  return true;
}

template <class Test>
bool settle_on(Comparison& comparison, Outcome outcome, std::span<const Sequence> sequences, Test test) {
  const auto sequence = std::ranges::find_if(sequences, test);
  if (sequence == sequences.end()) return false;
  comparison.outcome = outcome;
  comparison.sequence = &*sequence;
  return true;
}

// The verdict's mismatch comes first, then one that is too old for the histories, then the earliest row.
bool find_mismatch(Comparison& comparison, const Sides<Timeline>& timelines,
                   std::span<const Sequence> sequences) {
  const auto differs = [](const Row& row) {
    return row.relation == Relation::Changed || row.relation == Relation::Inserted;
  };
  const auto reported = [](const Sequence& sequence) {
    return sequence.dispute && sequence.dispute->reported;
  };
  const auto forgotten = [&](const Sequence& sequence) {
    return sequence.dispute && !holds_dispute(timelines, sequence);
  };
  if (settle_on(comparison, Outcome::Mismatch, sequences, reported) ||
      settle_on(comparison, Outcome::Mismatch, sequences, forgotten)) {
    if (!forgotten(*comparison.sequence)) {
      focus_on(comparison, Outcome::Mismatch,
               [&](const Row& row) { return differs(row) && row.sequence == comparison.sequence; });
    }
    return true;
  }
  return focus_on(comparison, Outcome::Mismatch,
                  [&](const Row& row) { return differs(row) && !row.by_site; });
}

void conclude(Comparison& comparison, const Sides<Timeline>& timelines, std::span<const Sequence> sequences) {
  const auto is = [](Relation relation) {
    return [relation](const Row& row) { return row.relation == relation; };
  };
  const auto uneven = [](const Sequence& sequence) {
    return sequence.comparable && sequence.issued[0] != sequence.issued[1];
  };
  const auto incomparable = [](const Sequence& sequence) { return !sequence.comparable; };
  const bool concluded = find_mismatch(comparison, timelines, sequences) ||
                         focus_on(comparison, Outcome::Skipped, is(Relation::Inserted)) ||
                         focus_on(comparison, Outcome::Order, is(Relation::Crossed)) ||
                         focus_on(comparison, Outcome::Behind,
                                  [&](const Row& row) { return is(Relation::Ahead)(row) && row.stuck(); }) ||
                         focus_on(comparison, Outcome::Behind, is(Relation::Ahead)) ||
                         settle_on(comparison, Outcome::Behind, sequences, uneven) ||
                         settle_on(comparison, Outcome::Unknown, sequences, incomparable);
  if (!concluded) comparison.outcome = Outcome::Same;
}

}  // namespace

Comparison compare(const Sides<Timeline>& timelines, std::span<const Sequence> sequences) {
  if (sequences.empty()) return {Outcome::Unrelated, side_by_side(timelines)};
  Comparison comparison{.rows = merge(timelines, pair_up(timelines, sequences))};
  conclude(comparison, timelines, sequences);
  return comparison;
}

std::vector<size_t> rows_to_show(const Comparison& comparison, size_t context) {
  const std::vector<Row>& rows = comparison.rows;
  const auto first_stuck = static_cast<size_t>(std::ranges::find_if(rows, &Row::stuck) - rows.begin());
  const size_t centre = comparison.focus.value_or(std::min(first_stuck, rows.size() - 1));
  std::vector<size_t> shown;
  size_t stuck = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    const bool near = std::max(index, centre) - std::min(index, centre) <= context;
    if (near || (rows[index].stuck() && stuck++ < kStuckShown)) shown.push_back(index);
  }
  return shown;
}

}  // namespace hangtrace::inspector::history
