// What the reporter asks of a report, to decide whether to speak or to act.
#pragma once

#include "dump/analysis/report.h"

namespace hangtrace {

// Equal for two reports that would send their reader to the same place. A mismatch is found before the
// timeout, so whether the job hangs as well is news.
uint64_t blame_of(const Report& report);
uint64_t blame_without_waits(const Report& report);
// Equal for late ranks at one call site; 0 for any other report.
uint64_t site_of(const Report& report);

// Once ranks start to abort, exit or die, the job no longer shows how it got stuck.
bool is_intact(const Report& report);
size_t count_lost(const Report& report);
bool is_being_created(const Report& report);
bool is_hung(const Report& report);
// A job may mean to wait long in other libraries.
bool is_hung_in_nccl(const Report& report);
// A disagreement or a death is a fact, however old the rest of the evidence.
inline bool is_fact(const Report& report) { return report.verdict <= Verdict::Dead; }
Duration longest_pending(const Report& report);

}  // namespace hangtrace
