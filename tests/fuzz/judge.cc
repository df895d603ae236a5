#include "tests/fuzz/judge.h"

#include <algorithm>

#include "dump/analysis/analyze.h"
#include "dump/format/codec.h"
#include "dump/report/json.h"
#include "dump/report/text.h"
#include "dump/report/threads.h"

namespace hangtrace::fuzz {
namespace {

// The analysis takes time and memory for every member, heard or not.
bool is_large(const Snapshot& snapshot) {
  constexpr int32_t kMaxRanks = 1024;
  return snapshot.launcher_size > kMaxRanks ||
         std::ranges::any_of(snapshot.memberships,
                             [](const Membership& each) { return each.size > kMaxRanks; });
}

}  // namespace

void judge(const std::vector<Snapshot>& snapshots) {
  std::vector<const Snapshot*> chosen;
  for (const Snapshot& snapshot : snapshots) {
    if (!is_large(snapshot)) chosen.push_back(&snapshot);
  }
  const std::vector<Report> jobs = analyze(chosen);
  for (const Report& job : jobs) {
    text_report(job, "dumps");
    stacks_text(job);
    json_report(job, jobs, {});
  }
}

std::vector<std::string_view> split(std::string_view input) {
  constexpr std::string_view kDivider = "\n----\n";
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = input.find(kDivider)) != std::string_view::npos;) {
    parts.push_back(input.substr(0, end));
    input.remove_prefix(end + kDivider.size());
  }
  parts.push_back(input);
  return parts;
}

}  // namespace hangtrace::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  hangtrace::fuzz::consume({reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const hangtrace::FormatError&) {
  return 0;
}
