// Writes a synthetic job's dumps into a folder, as its nodes would have.
#include <fcntl.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <random>

#include "dump/analysis/analyze.h"
#include "dump/format/codec.h"
#include "dump/format/names.h"
#include "dump/report/words.h"
#include "tools/benchmarks/synthetic.h"

namespace hangtrace::synthetic {
namespace {

constexpr int32_t kMaxRanks = 1 << 20;
constexpr Duration kLater = std::chrono::seconds(5);  // from the saved dumps to the last heartbeats

void write(const std::filesystem::path& folder, const Dump& dump) {
  if (dump.snapshots.empty()) return;
  const std::string path = folder / file_name(dump.author());
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), encode(dump)))
    throw std::system_error(errno, std::generic_category(), path);
}

// The job's last heartbeats are from now, so it is the newest of the synthetic jobs in a folder.
void write_job(const Plan& plan, const Job& job, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  const auto dated = [&](Snapshot snapshot) {
    snapshot.started_wall += now - kLater - kRunningFor - kStart;
    return snapshot;
  };
  for (int32_t first = 0; first < plan.ranks; first += kRanksPerNode) {
    Dump heartbeat;
    Dump saved;
    for (int32_t rank = first; rank < std::min(first + kRanksPerNode, plan.ranks); ++rank) {
      if (!job.has_record(rank)) continue;
      heartbeat.snapshots.push_back(dated(job.heartbeat(rank, kLater)));
      if (plan.fault != Fault::None) saved.snapshots.push_back(dated(job.saved(rank)));
    }
    write(folder, heartbeat);
    write(folder, saved);
  }
}

// What the reporting rank does in each round, once it has the heartbeats.
void time_analysis(const Plan& plan, const Job& job) {
  std::vector<Snapshot> heartbeats;
  for (int32_t rank = 0; rank < plan.ranks; ++rank) {
    if (job.has_record(rank)) heartbeats.push_back(job.heartbeat(rank));
  }
  std::vector<const Snapshot*> snapshots;
  snapshots.reserve(heartbeats.size());
  for (const Snapshot& heartbeat : heartbeats) snapshots.push_back(&heartbeat);
  const std::clock_t start = std::clock();
  const std::vector<Report> reports = analyze(snapshots);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  if (reports.size() != 1 || reports[0].verdict != job.verdict() ||
      reports[0].culprit_ranks() != job.culprits())
    throw std::runtime_error("the analysis did not find the planted fault");
  fmt::print("{:.4f}\n", seconds);
}

int run(int argc, char** argv) {
  CLI::App app("Writes the dumps of a hung job, and prints the planted culprits as its last line.",
               "tools/bench synth");
  app.footer("Example: tools/bench synth 16384 /tmp/job && hangtrace analyze /tmp/job");
  Plan plan{.seed = std::random_device()()};
  std::string folder;
  std::string fault(kFaultNames[0]);
  bool time = false;
  app.add_option("ranks", plan.ranks, "The size of the job")->required()->check(CLI::Range(2, kMaxRanks));
  CLI::Option* where = app.add_option("folder", folder, "Where the dumps go; created if absent");
  app.add_option("--seed", plan.seed, "Decides the culprit and every id (default: random)");
  app.add_option("--fault", fault, "What is planted (default: missing)")
      ->check(CLI::IsMember(std::vector<std::string>(kFaultNames.begin(), kFaultNames.end())));
  app.add_option("--name", plan.name, "The job's name")->capture_default_str();
  app.add_option("--restart", plan.restart, "How often it has been started before")->capture_default_str();
  app.add_flag("--time", time, "Write nothing, and print the CPU seconds that judging the heartbeats takes")
      ->excludes(where);
  try {
    app.parse(argc, argv);
    if (folder.empty() && !time) throw CLI::RequiredError("folder");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  plan.fault = static_cast<Fault>(std::ranges::find(kFaultNames, fault) - kFaultNames.begin());
  const Job job(plan);
  if (time) {
    time_analysis(plan, job);
    return 0;
  }
  write_job(plan, job, folder);
  const std::vector<GlobalRank> culprits = job.culprits();
  fmt::print("wrote {} ranks to {} with seed {}\nverdict: {}\n", plan.ranks, printable(folder), plan.seed,
             name(job.verdict()));
  for (const GlobalRank& rank : culprits)
    fmt::print("{}{}", &rank == culprits.data() ? "" : " ", static_cast<int32_t>(rank));
  fmt::print("\n");
  return 0;
}

}  // namespace
}  // namespace hangtrace::synthetic

int main(int argc, char** argv) try {
  return hangtrace::synthetic::run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "synth: %s\n", error.what());
  return 2;
}
