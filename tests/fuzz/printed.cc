// The logs of PyTorch and torchrun, and the output of ncclras. Each part is a file.
#include "tests/fuzz/judge.h"
#include "tools/inspector/printed/scanner.h"
#include "tools/inspector/printed/torch_jobs.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  constexpr int32_t kMaxRanks = 256;
  std::vector<std::deque<printed::TorchEvent>> logs;
  for (const std::string_view part : split(input)) {
    printed::Scanner scanner;
    scanner.feed(part.substr(0, part.size() / 2));
    scanner.feed(part.substr(part.size() / 2));
    printed::Extract extract = std::move(scanner).finish();
    if (extract.ras && extract.ras->ranks <= kMaxRanks) judge(printed::snapshots_of(*extract.ras, 0));
    logs.push_back(std::move(extract.events));
  }
  for (const printed::Attempt& attempt : printed::split_into_attempts(logs, std::chrono::days(20'000)))
    judge(printed::snapshots_of(attempt, 0));
}

}  // namespace hangtrace::fuzz
