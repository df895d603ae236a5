// hangtrace doctor [--json] [-- COMMAND]
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "dump/report/json_values.h"
#include "dump/report/words.h"
#include "tools/inspector/terminal/terminal.h"
#include "tools/inspector/verbs/doctor/setup.h"
#include "tools/inspector/verbs/doctor/trial.h"
#include "tools/inspector/verbs/preload.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace {

using doctor::Check;
using doctor::Status;

constexpr std::string_view kStatusNames[] = {"ok", "warning", "problem"};
constexpr Style kStatusStyles[] = {Style::Good, Style::Warning, Style::Bad};

void print_text(std::span<const Check> checks, Status worst, bool ran) {
  const Paint paint(stdout);
  for (const Check& check : checks) {
    const auto index = static_cast<size_t>(check.status);
    fmt::print("{} {:<9} {}\n", paint(kStatusStyles[index], fmt::format("{:<8}", kStatusNames[index])),
               check.name, printable(check.text));
  }
  fmt::print("{}\n", worst == Status::Problem ? "A hang would not be reported until each problem is mended."
                     : ran ? "This job is traced."
                           : "A job that loads NCCL as a shared library, or a Paddle plugin, will be traced. "
                             "To check one: hangtrace doctor -- COMMAND");
}

void print_json(std::span<const Check> checks, Status worst) {
  Json json{{"traced", worst != Status::Problem}, {"checks", Json::array()}};
  for (const Check& check : checks) {
    json["checks"].push_back({{"name", check.name},
                              {"status", kStatusNames[static_cast<size_t>(check.status)]},
                              {"text", check.text}});
  }
  fmt::print("{}\n", json_line(json));
}

int examine(std::span<char* const> command, bool json) {
  const Settings settings = read_settings(environ);
  std::vector<Check> checks = doctor::check_setup(settings);
  if (command.empty()) {
    checks.push_back(doctor::check_python("python3"));
  } else if (checks.front().status != Status::Problem) {
    std::ranges::move(doctor::try_command(command, settings, json ? STDERR_FILENO : STDOUT_FILENO),
                      std::back_inserter(checks));
  }
  const Status worst = std::ranges::max(checks, {}, &Check::status).status;
  if (json) {
    print_json(checks, worst);
  } else {
    print_text(checks, worst, !command.empty());
  }
  return worst == Status::Problem ? kExitFault : kExitHealthy;
}

}  // namespace

void add_doctor(CLI::App& app, int& status, std::span<char* const>& arguments) {
  CLI::App* verb = app.add_subcommand("doctor", "Check whether a job would be traced here");
  verb->footer(
      "Checks the library, the settings, the driver, the links, the folders, the store and Python.\n"
      "With a command after --, runs it and says which NCCL it used and how many calls were seen.\n"
      "Exits 0 if nothing is in the way, and 1 if there is a problem.\n"
      "Example: hangtrace doctor -- torchrun --nproc-per-node 2 train.py --steps 1");
  auto json = std::make_shared<bool>();
  verb->add_flag("--json", *json, "Print the checks as JSON, and the command's output on standard error");
  verb->callback(
      [command = take_command("doctor", arguments), json, &status] { status = examine(command, *json); });
}

}  // namespace hangtrace::inspector
