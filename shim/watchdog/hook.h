// The program that HANGTRACE_HOOK names.
#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace {

class Hook {
 public:
  // Copies `environment`, less HANGTRACE_HOOK, and fixes the meaning of a relative path. A name without a
  // slash is looked for in that environment's PATH. Touches no file.
  Hook(const std::string& program, Duration limit, const char* const* environment);

  // Runs the program with `json` on its standard input, and its output on the job's standard error. Blocks
  // until its process group has ended, which is killed at the limit, and warns once unless all went well.
  // The job sees no child and no signal.
  //
  // `started` is set as soon as the program runs or has failed to. From then on the job may end: the program
  // can finish without it, and the limit still holds.
  void run(std::string_view json, std::atomic<bool>& started) const noexcept;

 private:
  std::string program_;
  Duration limit_;
  std::vector<std::string> paths_;
  std::vector<std::string> environment_;
};

}  // namespace hangtrace
