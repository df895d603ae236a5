#include "dump/report/stuck_line.h"

#include <fmt/format.h>

#include "dump/report/places.h"
#include "dump/report/words.h"

namespace hangtrace {

std::string stuck_line(const Snapshot& snapshot, const Operation& operation) {
  const Membership& member = membership_of({{.snapshot = &snapshot}, operation});
  const char* state = operation.gpu == GpuState::Queued      ? "not reached by its GPU"
                      : operation.host == HostState::Entered ? "inside NCCL"
                                                             : "reached by its GPU";
  const std::string site = site_text(snapshot, operation.site);
  return fmt::format(
      "hangtrace: stuck: rank {} ({}, pid {}) has waited {} in {}, communicator {} (its rank {} of {}), "
      "{}{}\n",
      snapshot.launcher_rank >= 0 ? snapshot.launcher_rank : member.rank, printable(snapshot.host),
      snapshot.pid, duration_text(operation.waited), operation_name(operation), communicator_name(member),
      member.rank, member.size, state, site.empty() ? "" : ", called at " + site);
}

}  // namespace hangtrace
