// The work of `hangtrace top`.
#pragma once

#include "tools/cli/findings.h"

namespace hangtrace::top {

struct Options {
  cli::Selection selection;
  double interval_s = 2;
  std::optional<int64_t> count;  // 0 for no end
  bool json = false;
};

void run(const Options& options);

}  // namespace hangtrace::top
