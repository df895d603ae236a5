// Looks at a job again and again.
#pragma once

#include "tools/inspector/input/findings.h"
#include "tools/inspector/verbs/top/rates.h"

namespace hangtrace::inspector::top {

class Watcher {
 public:
  explicit Watcher(Selection selection) : selection_(std::move(selection)) {}

  // Reads the paths afresh, which blocks for as long as they do. Throws if they hold no such job.
  // Unreadable inputs are named on standard error whenever their list changes.
  Board look();

 private:
  Board describe(Evidence& evidence, const Report& job, size_t jobs);

  Selection selection_;
  Rates rates_;
  std::vector<std::string> skipped_;  // by the last look
};

}  // namespace hangtrace::inspector::top
