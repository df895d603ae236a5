// The report that people read.
// All of this folder is pure: it runs on any thread, never blocks, and throws only std::bad_alloc.
#pragma once

#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

std::string first_line(const Report& report);

// "node n042, GPU 1 (GPU-9378...), pid 5521: alive", for a rank that has a snapshot.
std::string process_text(const RankInfo& rank, bool job_ended);

// A line of the report below the first.
struct ReportRow {
  enum class Kind : uint8_t { Fact, Culprit, Caveat, Advice };

  std::string label;  // empty if it goes on from the row before
  std::string text;
  Kind kind = Kind::Fact;

  // The label with the space around it.
  [[nodiscard]] std::string margin() const;
};

// Fits one screen at any size of job. `advice` is a command to end with, or empty.
std::vector<ReportRow> report_rows(const Report& report, std::string_view advice);

// All of it, as a job prints it. `where` is the path of the dumps, for the advice at the end, or empty.
std::string text_report(const Report& report, std::string_view where);

}  // namespace hangtrace
