// The work of `hangtrace stragglers`.
#pragma once

#include "tools/cli/findings.h"

namespace hangtrace::stragglers {

struct Options {
  cli::Selection selection;
  bool json = false;
  double threshold_ms = 0.1;
  size_t rows = 8;
};

void run(const Options& options);

}  // namespace hangtrace::stragglers
