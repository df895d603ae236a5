// Two ranks' histories, aligned around their first disagreement.
#pragma once

#include "tools/inspector/input/findings.h"
#include "tools/inspector/terminal/terminal.h"
#include "tools/inspector/verbs/diff/comparison.h"

namespace hangtrace::inspector::history {

struct DiffOptions {
  Selection selection;  // up to two numbers at the end of its paths are ranks
  std::optional<std::string> communicator;
  size_t context = 6;
  bool latest = false;
  bool json = false;
};

// Prints to standard output. Throws Refusal unless there are two such ranks.
void diff(const DiffOptions& options);

struct PairView {
  const Job& job;
  const Report& report;
  const Sides<Timeline>& timelines;
  Sides<std::string_view> reasons;  // why each rank; empty if it was asked for
  std::span<const Sequence> sequences;
  Comparison comparison;
  std::vector<size_t> shown;  // its rows
};

// The outcome in a sentence.
std::string diff_summary(const PairView& view);
// What limits the comparison, in a sentence each.
std::vector<std::string> diff_gaps(const PairView& view);
// "collectives", "sends from rank 0 to rank 1" and so on.
std::string sequence_name(const PairView& view, const Sequence& sequence);
// "at #7", or "between #65 and #128".
std::string dispute_place(const Dispute& dispute);

// `columns` is the width to fit, if there is one.
std::string diff_text(const PairView& view, std::optional<size_t> columns, const Paint& paint);
std::string diff_json(const PairView& view);

}  // namespace hangtrace::inspector::history
