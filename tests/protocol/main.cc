// usage: simulate FIRST_SEED COUNT [STEPS_IN_A_TIMEOUT]
//
// Prints a line for each seed that breaks an invariant, and then what the runs held. With a COUNT of 1 it
// prints the scenario and all that each process did.
#include <fmt/format.h>

#include <map>

#include "tests/protocol/invariants.h"

int main(int argc, char** argv) try {
  using namespace hangtrace;
  using namespace hangtrace::simulation;
  if (argc != 3 && argc != 4)
    throw std::runtime_error("usage: simulate FIRST_SEED COUNT [STEPS_IN_A_TIMEOUT]");
  const uint64_t first = std::stoull(argv[1]);
  const uint64_t count = std::stoull(argv[2]);
  std::map<std::string_view, uint64_t> seen{{"violations", 0}};
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Scenario scenario(seed);
    if (argc == 4) scenario.step = scenario.timeout / std::max(std::stoi(argv[3]), 1);
    const Outcome outcome = run(scenario, count == 1);
    if (count == 1) fmt::print("{}\n{}", scenario.text(), outcome.trace);
    if (const std::string violation = first_violation(scenario, outcome); !violation.empty()) {
      fmt::print("seed {} ({}): {}\n", seed, scenario.kind(), violation);
      ++seen["violations"];
    }
    for (const Finding& report : outcome.reports)
      ++seen[report.verdict == Verdict::Healthy ? "recovered" : name(report.verdict)];
    seen["aborted"] += outcome.first_abort ? 1 : 0;
  }
  for (const auto& [what, times] : seen) fmt::print("{} {}\n", what, times);
  return seen["violations"] == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "simulate: %s\n", error.what());
  return 2;
}
