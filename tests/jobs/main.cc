// Runs one rank of the named job.
#include <exception>
#include <iostream>

#include "tests/jobs/kit.h"

int main(int argc, char** argv) try {
  using namespace hangtrace::jobs;
  Jobs jobs = healthy_jobs();
  jobs.merge(faulty_jobs());
  jobs.merge(ring_jobs());
  if (argc != 2 || !jobs.contains(argv[1])) {
    std::cerr << "usage: job NAME, where NAME is one of\n";
    for (const auto& [name, job] : jobs) std::cerr << "  " << name << '\n';
    return 2;
  }
  jobs.at(argv[1])(Rank::join());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "job: " << error.what() << '\n';
  return 1;
}
