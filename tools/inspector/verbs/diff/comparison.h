// Two ranks' histories side by side.
#pragma once

#include <array>

#include "tools/inspector/verbs/diff/sequences.h"

namespace hangtrace::inspector::history {

enum class Relation : uint8_t {
  Same,
  Reordered,  // the same, but one rank made it before another call that the other made first
  Changed,
  Inserted,  // the other rank went on without it
  Ahead,     // the other rank has yet to make it
  Crossed,   // the ranks take the operations in opposite order, and wait for each other
  Unpaired,  // it is not for the other rank, or that rank's record of it is gone
};

constexpr std::string_view name(Relation relation) noexcept {
  constexpr std::string_view kNames[] = {"same",  "reordered", "changed", "inserted",
                                         "ahead", "crossed",   "unpaired"};
  return kNames[static_cast<size_t>(relation)];
}

constexpr bool is_disagreement(Relation relation) noexcept {
  return relation == Relation::Changed || relation == Relation::Inserted || relation == Relation::Crossed;
}

enum class Outcome : uint8_t {
  Mismatch,
  Skipped,  // all arguments agree, but the call sites show a call left out
  Order,
  Behind,
  Same,
  Unknown,    // their positions cannot be compared
  Unrelated,  // they have no operation in common
};

constexpr std::string_view name(Outcome outcome) noexcept {
  constexpr std::string_view kNames[] = {"mismatch", "skipped", "order",    "behind",
                                         "same",     "unknown", "unrelated"};
  return kNames[static_cast<size_t>(outcome)];
}

struct Row {
  Sides<const Entry*> entries{};  // one may be null
  Relation relation = Relation::Unpaired;
  const Sequence* sequence = nullptr;  // of the first entry
  bool by_site = false;                // an insertion that only the call sites show

  [[nodiscard]] bool stuck() const {
    return (entries[0] != nullptr && entries[0]->stuck) || (entries[1] != nullptr && entries[1]->stuck);
  }
};

// It points into the timelines and sequences that it was made from.
struct Comparison {
  Outcome outcome = Outcome::Same;
  // In the left rank's order. Finished operations that have no counterpart are left out.
  std::vector<Row> rows;
  const Sequence* sequence = nullptr;  // where the outcome shows
  std::optional<size_t> focus;         // the row where it shows, if the histories still hold that
};

Comparison compare(const Sides<Timeline>& timelines, std::span<const Sequence> sequences);

// The rows within `context` of the focus, or else of the end, and those that are stuck. Ascending.
std::vector<size_t> rows_to_show(const Comparison& comparison, size_t context);

}  // namespace hangtrace::inspector::history
