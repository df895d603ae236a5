#include "tools/inspector/verbs/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "tools/inspector/history/choice.h"
#include "tools/inspector/input/symbols.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector::history {
namespace {

// The first word is a path whatever it looks like, as job folders are often named by a number.
std::vector<int32_t> take_ranks(std::vector<std::string>& words) {
  std::vector<int32_t> ranks;
  for (; words.size() > 1; words.pop_back()) {
    const std::string& word = words.back();
    if (word.empty() || word.find_first_not_of("0123456789") != std::string::npos) break;
    int32_t rank = 0;
    if (std::from_chars(word.data(), word.data() + word.size(), rank).ec != std::errc())
      throw Refusal(word + " is too large for a rank");
    ranks.insert(ranks.begin(), rank);
  }
  if (ranks.size() > 2)
    throw Refusal("give at most two ranks; write a folder that is named by a number as ./NUMBER");
  return ranks;
}

}  // namespace

void diff(const DiffOptions& options) {
  Selection selection = options.selection;
  const std::vector<int32_t> wanted = take_ranks(selection.paths);
  Findings findings(selection);
  warn_of_skipped(findings.evidence());
  const Choice choice = choose_pair(findings.job(), wanted, options.communicator);
  load_ranks(findings, choice.ranks);

  const Report& report = findings.job();
  const Job job = options.latest ? newest_job(findings) : disputed_job(report);
  const Sides<uint32_t> ranks{find_rank(job, choice.ranks[0]), find_rank(job, choice.ranks[1])};
  std::optional<uint32_t> only;
  if (options.communicator) only = find_communicator(job, *options.communicator, ranks[0]);

  const Sides<Timeline> timelines{timeline_of(job, report, ranks[0], only),
                                  timeline_of(job, report, ranks[1], only)};
  const std::vector<Sequence> sequences = sequences_between(job, report, ranks, only);
  PairView view{job,       report,
                timelines, {choice.reasons[0], choice.reasons[1]},
                sequences, compare(timelines, sequences)};
  view.shown = rows_to_show(view.comparison, options.context);

  // Sites are compared as they were recorded, so this comes after the comparison.
  Symbols symbols;
  for (const Timeline& timeline : timelines) symbols.resolve_sites(timeline.snapshot());
  const std::optional<TerminalSize> size = terminal_size(stdout);
  fmt::print("{}", options.json
                       ? diff_json(view)
                       : diff_text(view, size ? std::optional(size->columns) : std::nullopt, Paint(stdout)));
}

}  // namespace hangtrace::inspector::history
