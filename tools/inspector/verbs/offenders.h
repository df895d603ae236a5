// The nodes, GPUs and links that more than one job has blamed in a verdict that points at hardware.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

struct Offender {
  std::string_view kind;  // "node", "gpu" or "link"
  std::string name;
  std::vector<const Report*> jobs;
};

// Those with the most jobs come first.
std::vector<Offender> find_repeat_offenders(std::span<const Report> jobs);

}  // namespace hangtrace::inspector
