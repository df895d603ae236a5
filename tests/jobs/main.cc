// Runs one rank of the named job.
#include <exception>
#include <iostream>

#include "tests/jobs/kit.h"

int main(int argc, char** argv) try {
  // A sanitizer starts its symbolizer from here, and that cannot load an instrumented library.
  if (std::getenv("TEST_SANITIZER") != nullptr) unsetenv("LD_PRELOAD");
  using namespace hangtrace::jobs;
  Jobs jobs = healthy_jobs();
  jobs.merge(faulty_jobs());
  jobs.merge(ring_jobs());
  jobs.merge(burst_jobs());
  jobs.merge(careless_jobs());
  jobs.merge(casualty_jobs());
  jobs.merge(chain_jobs());
  jobs.merge(graph_jobs());
  jobs.merge(lifetime_jobs());
  jobs.merge(link_jobs());
  jobs.merge(mismatch_jobs());
  jobs.merge(paced_jobs());
  Jobs joining_by_themselves = creation_jobs();
  joining_by_themselves.merge(scripted_jobs());
  joining_by_themselves.merge(shared_process_jobs());
  jobs.insert(joining_by_themselves.begin(), joining_by_themselves.end());
  if (argc != 2 || !jobs.contains(argv[1])) {
    std::cerr << "usage: job NAME, where NAME is one of\n";
    for (const auto& [name, job] : jobs) std::cerr << "  " << name << '\n';
    return 2;
  }
  const Rank self = Rank::alone();
  jobs.at(argv[1])(joining_by_themselves.contains(argv[1]) ? self : self.join());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "job: " << error.what() << '\n';
  return 1;
}
