#include <fmt/format.h>

#include <algorithm>

#include "dump/report/words.h"
#include "tools/inspector/history/ranks.h"
#include "tools/inspector/verbs/diff/diff.h"

namespace hangtrace::inspector::history {
namespace {

std::string who(const PairView& view, size_t side) { return rank_name(view.timelines[side].rank.label); }

std::string both(const PairView& view) {
  return fmt::format("ranks {} and {}", static_cast<int>(view.timelines[0].rank.label),
                     static_cast<int>(view.timelines[1].rank.label));
}

std::string on(const PairView& view, size_t side, uint32_t communicator) {
  return "on communicator " + labelled_id(view.job, view.timelines[side].index, communicator);
}

size_t side_of(const Row& row) { return row.entries[0] != nullptr ? 0 : 1; }

// It is an extra call if the rank that made it is the odd one out.
std::string insertion_text(const PairView& view) {
  const std::span<const Row> rows = std::span(view.comparison.rows).subspan(*view.comparison.focus);
  const size_t side = side_of(rows[0]);
  size_t count = 0;
  for (const Row& row : rows) {
    if (row.sequence != rows[0].sequence) continue;
    if (row.relation != Relation::Inserted || side_of(row) != side) break;
    ++count;
  }
  const std::string calls =
      entry_name(*rows[0].entries[side]) + (count > 1 ? " and the next " + counted(count - 1, "call") : "");
  const std::vector<GlobalRank> culprits = view.report.culprit_ranks();
  const auto blamed = [&](size_t which) {
    return std::ranges::binary_search(culprits, view.timelines[which].rank.label);
  };
  if (blamed(side) && !blamed(1 - side))
    return fmt::format("{} seems to have added {}", who(view, side), calls);
  return fmt::format("{} seems to have skipped {}'s {}", who(view, 1 - side), who(view, side), calls);
}

std::string change_text(const PairView& view, const Arguments& left, const Arguments& right) {
  const auto text = [&](const Arguments& arguments) {
    return left.call == right.call
               ? arguments_text(arguments)
               : fmt::format("{}, {}", traits(arguments.call).name, arguments_text(arguments));
  };
  return fmt::format("{} has {}; {} has {}", who(view, 0), text(left), who(view, 1), text(right));
}

std::string mismatch_text(const PairView& view) {
  const Comparison& comparison = view.comparison;
  const Sequence& sequence = *comparison.sequence;
  const std::string start =
      fmt::format("{} first disagree {}", both(view), on(view, 0, sequence.communicator));
  if (!comparison.focus) {
    const Dispute& dispute = *sequence.dispute;
    const auto& [left, right] = dispute.operations;
    const bool named = left && right && dispute.position == dispute.agreed + 1;
    return fmt::format("{} {}, which the histories do not hold{}", start, dispute_place(dispute),
                       named ? ": " + change_text(view, left->arguments, right->arguments) : "");
  }
  const Row& row = comparison.rows[*comparison.focus];
  const uint64_t position = sequence.dispute && sequence.dispute->position != 0
                                ? sequence.dispute->position
                                : row.entries[side_of(row)]->operation.position;
  return fmt::format(
      "{} at #{}: {}", start, position,
      row.relation == Relation::Inserted
          ? insertion_text(view)
          : change_text(view, row.entries[0]->operation.arguments, row.entries[1]->operation.arguments));
}

std::string order_text(const PairView& view) {
  const auto crossed = [&](size_t side) {
    const auto row = std::ranges::find_if(view.comparison.rows, [&](const Row& candidate) {
      const Entry* entry = candidate.entries[side];
      return candidate.relation == Relation::Crossed && entry != nullptr && entry->stuck;
    });
    const Entry& entry = *row->entries[side];
    return fmt::format("{} is in {} {}", who(view, side), entry_name(entry),
                       on(view, side, entry.communicator));
  };
  return fmt::format("{} wait for each other, as their calls are in opposite order: {}, and {}", both(view),
                     crossed(0), crossed(1));
}

std::string behind_text(const PairView& view) {
  const Sequence& sequence = *view.comparison.sequence;
  const size_t slow = sequence.issued[0] < sequence.issued[1] ? 0 : 1;
  const uint64_t gap = sequence.issued[1 - slow] - sequence.issued[slow];
  std::string text =
      fmt::format("no disagreement, but {} is {} behind {} {}", who(view, slow), counted(gap, "call"),
                  who(view, 1 - slow), on(view, slow, sequence.communicator));
  if (!view.comparison.focus) return text;
  const Row& row = view.comparison.rows[*view.comparison.focus];
  const Entry& entry = *row.entries[side_of(row)];
  std::string call = entry_name(entry);
  if (has_peer(sequence.flow)) {
    call = fmt::format("{} #{}", entry.operation.arguments.call == Call::Send ? "Recv" : "Send",
                       entry.operation.position);
  }
  const std::vector<Entry>& own = view.timelines[slow].entries;
  const auto stuck = std::ranges::find_if(own, &Entry::stuck);
  return fmt::format(
      "{}: it has {} {}{}", text, sequence.replayed ? "not launched, or not reached," : "not called", call,
      stuck != own.end()
          ? fmt::format(", and is stuck in {} {}", entry_name(*stuck), on(view, slow, stuck->communicator))
          : "");
}

std::string unrelated_text(const PairView& view) {
  const uint32_t left = view.timelines[0].index;
  const bool share = std::ranges::any_of(memberships_of(view.job, left), [&](uint32_t membership) {
    return is_member(view.job, view.timelines[1].index,
                     view.job.process_of(left).communicator_of[membership]);
  });
  return fmt::format("{} {}, so their calls need not agree", both(view),
                     share ? "have no operation in common" : "share no communicator");
}

}  // namespace

std::string diff_summary(const PairView& view) {
  const Sequence* sequence = view.comparison.sequence;
  switch (view.comparison.outcome) {
    case Outcome::Mismatch:
      return mismatch_text(view);
    case Outcome::Skipped:
      return fmt::format("{} {}; the arguments agree, and only the call sites show it", insertion_text(view),
                         on(view, 0, sequence->communicator));
    case Outcome::Order:
      return order_text(view);
    case Outcome::Behind:
      return behind_text(view);
    case Outcome::Unknown:
      return fmt::format("no disagreement is seen, but {} cannot be compared {}", both(view),
                         on(view, 0, sequence->communicator));
    case Outcome::Unrelated:
      return unrelated_text(view);
    case Outcome::Same:
      break;
  }
  return fmt::format("no disagreement: {} have made the same calls with each other", both(view));
}

std::vector<std::string> diff_gaps(const PairView& view) {
  std::vector<std::string> gaps = gaps_in(view.timelines);
  const auto any = [&](auto test) { return std::ranges::any_of(view.sequences, test); };
  if (any([](const Sequence& sequence) { return !sequence.comparable; }))
    gaps.emplace_back("the positions of some calls, which are therefore not compared");
  if (any([](const Sequence& sequence) { return sequence.unordered; }))
    gaps.emplace_back("the order of the operations that a graph runs on several streams at once");
  if (view.comparison.outcome == Outcome::Behind && view.report.verdict == Verdict::Healthy &&
      !view.report.ended && view.report.knows(&Knowledge::ages))
    gaps.emplace_back("a common instant: the job is running, and one dump may simply be older");
  return gaps;
}

std::string sequence_name(const PairView& view, const Sequence& sequence) {
  if (has_peer(sequence.flow)) {
    const size_t sender = sequence.flow == Flow::Send ? 0 : 1;
    return fmt::format("sends from {} to {}", who(view, sender), who(view, 1 - sender));
  }
  return sequence.flow == Flow::Collective ? "collectives"
         : sequence.flow == Flow::Split    ? "splits"
                                           : "windows";
}

std::string dispute_place(const Dispute& dispute) {
  if (dispute.agreed + 1 == dispute.differed) return fmt::format("at #{}", dispute.differed);
  return fmt::format("between #{} and #{}", dispute.agreed + 1, dispute.differed);
}

}  // namespace hangtrace::inspector::history
