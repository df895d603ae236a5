#include <malloc.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "dump/report/words.h"
#include "dump/store/address.h"
#include "tools/inspector/verbs/verbs.h"

namespace {

// A message may quote an argument, and an argument may be a store's address.
std::string message_of(const std::exception& error) {
  return hangtrace::printable(hangtrace::store::hide_password(error.what()));
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace hangtrace::inspector;
  // A large job's dumps would otherwise grow the heaps in many thousands of steps.
  mallopt(M_TOP_PAD, 16 << 20);
  CLI::App app("Finds the rank that hangs an NCCL job.", "hangtrace");
  app.set_version_flag("--version", "hangtrace " HANGTRACE_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->column_width(32);
  app.failure_message([](const CLI::App* parsed, const CLI::Error& error) {
    if (parsed->get_subcommands().empty()) {
      std::string verbs;
      for (const CLI::App* verb : parsed->get_subcommands({})) verbs += " " + verb->get_name();
      return "hangtrace: expected a verb, one of:" + verbs + "; see hangtrace --help\n";
    }
    return "hangtrace: " + message_of(error) + "; see hangtrace --help\n";
  });
  int status = kExitHealthy;
  std::span<char* const> arguments(argv, static_cast<size_t>(argc));
  add_run(app, status, arguments);
  add_analyze(app, status);
  add_dump(app, status);
  add_show(app);
  add_diff(app);
  add_export(app);
  add_top(app);
  add_stragglers(app);
  add_jobs(app);
  add_metrics(app);
  add_doctor(app, status, arguments);
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitHealthy : kExitUnusable;
  }
  if (std::fflush(stdout) != 0) throw Refusal("cannot write to standard output");
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "hangtrace: %s\n", message_of(error).c_str());
  return hangtrace::inspector::kExitUnusable;
}
