// What reports and verbs say of each source of evidence.
#pragma once

#include <array>

#include "dump/analysis/report.h"

namespace hangtrace {

// An empty phrase stands for the usual one.
struct SourceWords {
  std::string_view name;             // in the JSON
  std::string_view record = "dump";  // what one rank leaves
  std::string_view moment;           // which of a process's records it is
  std::string_view alive;            // of a rank that was running then
  std::string_view alive_in_full = "alive at its snapshot";
  std::string_view lacks;      // what one rank's history lacks
  std::string_view lost_call;  // why a call is not at hand
  std::string_view older_calls = "the ring has moved on";
  std::string_view alike;  // where ranks differ in nothing that it knows
  std::string_view no_stacks = "ranks save them only when a hang is reported";
  std::string_view no_threads;                      // the same of one rank
  std::string_view timing = "HANGTRACE_MARKS=all";  // the setting that times every launch
  // The evidence that would have decided an `unknown`. Empty where it is the same as for dumps.
  std::string (*lacking)(const Report&) = nullptr;
  // Of another tool's evidence: what it is, and what it cannot tell.
  std::array<std::string_view, 2> caveats;
};

const SourceWords& words_for(Source source) noexcept;

// That of its ranks whose evidence is not the library's own, if there are any. They all have the same.
Source source_of(const Report& report) noexcept;

// The label and the text of each row in which a report owns up to its source.
std::vector<std::pair<std::string_view, std::string>> source_caveats(const Report& report);

}  // namespace hangtrace
