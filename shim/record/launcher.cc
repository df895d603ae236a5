#include "shim/record/launcher.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <string_view>

#include "dump/format/hash.h"

namespace hangtrace {
namespace {

class Environment {
 public:
  explicit Environment(const char* const* entries) : entries_(entries) {}

  [[nodiscard]] std::string_view text(std::string_view name) const {
    for (const char* const* at = entries_; at != nullptr && *at != nullptr; ++at) {
      const std::string_view entry = *at;
      if (entry.starts_with(name) && entry.substr(name.size()).starts_with('='))
        return entry.substr(name.size() + 1);
    }
    return {};
  }

  [[nodiscard]] bool has(std::string_view name) const { return !text(name).empty(); }

  [[nodiscard]] std::optional<int32_t> number(std::string_view name) const {
    const std::string_view digits = text(name);
    int32_t value = 0;
    const auto [rest, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || rest != digits.end() || value < 0 || value >= 1 << 24) return std::nullopt;
    return value;
  }

 private:
  const char* const* entries_;
};

struct RankVariables {
  std::string_view rank;
  std::string_view size;
  std::array<std::string_view, 3> job;  // any of them names it
};

// Innermost first: Paddle's launcher and torchrun are started by the others, and mpirun by Slurm. Platforms
// set RANK and PADDLE_TRAINER_ID for whole nodes too. PMIx has no variable for the size.
constexpr RankVariables kRankVariables[] = {
    {"PADDLE_GLOBAL_RANK", "PADDLE_GLOBAL_SIZE", {"PADDLE_MASTER"}},
    {"RANK", "WORLD_SIZE", {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"}},
    {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", {"PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS"}},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}},
    {"PMI_RANK", "PMI_SIZE", {"PMI_KVSNAME", "PMI_JOBID", "SLURM_JOB_ID"}},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", {"PMIX_NAMESPACE"}}};

// Each launcher counts its own restarts, and starts again from 0 when an outer one restarts it.
constexpr std::string_view kRestartVariables[] = {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT",
                                                  "JOBSET_RESTART_ATTEMPT"};

// The shell of salloc has a step too, numbered just below 2^32.
bool in_slurm_step(const Environment& environment) { return environment.number("SLURM_STEP_ID").has_value(); }

uint64_t name_launch(const Environment& environment, std::span<const std::string_view> names, int32_t size) {
  const auto is_set = [&](std::string_view name) { return !name.empty() && environment.has(name); };
  if (size < 2 || std::ranges::none_of(names, is_set)) return 0;
  uint64_t launch = scramble(static_cast<uint64_t>(size));
  const auto add = [&](std::string_view name) {
    const std::string_view value = is_set(name) ? environment.text(name) : "";
    launch = combine(launch, hash_bytes(value.data(), value.size()));
  };
  std::ranges::for_each(names, add);
  // An address may be used again, and torchrun's count of restarts differs between nodes.
  for (const std::string_view name : {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "JOBSET_RESTART_ATTEMPT"})
    add(name);
  return launch | 1;
}

Placement find_rank(const Environment& environment) {
  for (const RankVariables& variables : kRankVariables) {
    const auto rank = environment.number(variables.rank);
    if (!rank) continue;
    const int32_t size = environment.number(variables.size).value_or(0);
    return {.rank = *rank, .size = size, .launch = name_launch(environment, variables.job, size)};
  }
  // A batch script and an interactive shell are task 0, and so is everything that they start without srun.
  const bool is_shell = !in_slurm_step(environment) &&
                        (environment.has("SLURM_STEP_ID") || environment.text("ENVIRONMENT") == "BATCH");
  const auto task = environment.number("SLURM_PROCID");
  if (!task || is_shell) return {};
  const int32_t size =
      environment.number("SLURM_STEP_NUM_TASKS").value_or(environment.number("SLURM_NTASKS").value_or(0));
  constexpr std::string_view kStep[] = {"SLURM_STEP_ID"};
  return {.rank = *task, .size = size, .launch = name_launch(environment, kStep, size)};
}

// Never cuts inside a UTF-8 character.
std::string_view shortened(std::string_view text, size_t limit) {
  while (limit > 0 && limit < text.size() && (text[limit] & 0xc0) == 0x80) --limit;
  return text.substr(0, limit);
}

// The job's name, then its id as sacct writes it.
std::string slurm_name(const Environment& environment) {
  std::string name(shortened(environment.text("SLURM_JOB_NAME"), 80));
  if (!name.empty()) name += '-';
  if (environment.has("SLURM_ARRAY_JOB_ID") && environment.has("SLURM_ARRAY_TASK_ID")) {
    name.append(environment.text("SLURM_ARRAY_JOB_ID")).append("_");
    name.append(environment.text("SLURM_ARRAY_TASK_ID"));
  } else {
    name.append(environment.text("SLURM_JOB_ID"));
  }
  // mpirun uses a step for its daemons on the other nodes, so only some of its ranks have one.
  const bool under_mpirun = environment.has("OMPI_COMM_WORLD_RANK") || environment.has("MPI_LOCALRANKID");
  if (in_slurm_step(environment) && !under_mpirun) name.append(".").append(environment.text("SLURM_STEP_ID"));
  return name;
}

// The scheduler's name comes before torchrun's, because it is the one that an operator acts on. Ray comes
// first: one Ray cluster, inside one allocation, runs many jobs.
std::string find_name(const Environment& environment) {
  if (environment.has("RAY_JOB_ID")) return "ray-" + std::string(environment.text("RAY_JOB_ID"));
  if (environment.has("SLURM_JOB_ID")) return slurm_name(environment);
  std::string_view name = environment.text("JOBSET_NAME");
  if (name.empty() && environment.has("KUBERNETES_SERVICE_HOST")) name = environment.text("JOB_NAME");
  if (name.empty() && environment.text("TORCHELASTIC_RUN_ID") != "none")
    name = environment.text("TORCHELASTIC_RUN_ID");
  if (name.empty()) name = environment.text("PADDLE_JOB_ID");
  if (name.empty()) name = environment.text("PMIX_NAMESPACE");
  return std::string(name);
}

}  // namespace

Placement read_rank(const char* const* environment) { return find_rank(Environment(environment)); }

Placement read_placement(const char* const* environment) {
  const Environment variables(environment);
  Placement placement = find_rank(variables);
  placement.job_name = shortened(find_name(variables), kMaxJobName);
  std::ranges::replace_if(
      placement.job_name, [](unsigned char letter) { return letter <= ' ' || letter == 0x7f; }, '_');
  for (const std::string_view name : kRestartVariables)
    placement.restart += static_cast<uint32_t>(variables.number(name).value_or(0));
  return placement;
}

}  // namespace hangtrace
