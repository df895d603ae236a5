// What tells one job from another, and choosing one by it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/inspector/input/evidence.h"

namespace hangtrace::inspector {

// Times count from 1970, by the clocks of the job's nodes.
struct JobFacts {
  std::string id;
  std::string name;  // empty if its launcher gave none
  uint32_t restart = 0;
  Duration started{};
  Duration last_heard{};
  std::vector<std::string> hosts;  // ascending
  // "ended", "running", or "stale": not known to have ended, but silent for a timeout by this machine's
  // clock.
  std::string_view state;
};

constexpr std::string_view kJobStates[] = {"running", "stale", "ended"};

JobFacts facts_of(Evidence& evidence, const Report& job);

// A heading, and a row for each job.
std::string job_table(Evidence& evidence, std::span<const Report* const> jobs);

// The job with that id, else the newest with that name, else the only one whose id begins so. Failing that,
// it lists the choices on standard error and throws Refusal.
size_t choose_job(Evidence& evidence, std::span<const Report> jobs, const std::string& wanted);

}  // namespace hangtrace::inspector
