// The command that a report advises running next.
#pragma once

#include <span>
#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

// The arguments that lead a verb to a job's dumps, ready to paste into a shell. They hold no password.
// `job` is for a place that holds other jobs too, or may come to.
std::string dump_arguments(std::span<const std::string> paths, std::optional<uint64_t> job);

// Empty if the dumps have nothing to add to the report.
std::string next_command(const Report& report, std::string_view arguments);

}  // namespace hangtrace
