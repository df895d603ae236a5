// hangtrace run -- COMMAND
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstring>

#include "dump/report/words.h"
#include "tools/inspector/verbs/preload.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace {

// `command` is the tail of main's arguments, and so ends in a null.
int run(std::span<char* const> command) {
  add_to_preload(find_library());
  execvp(command[0], command.data());
  const int error = errno;
  std::fprintf(stderr, "hangtrace: cannot run %s: %s\n", printable(command[0]).c_str(), std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace

void add_run(CLI::App& app, int& status, std::span<char* const>& arguments) {
  CLI::App* verb = app.add_subcommand("run", "Run a command, and all that it starts, under hangtrace");
  verb->footer(
      "Give the command after --. It replaces this program, so its exit code is the result.\n"
      "Example: HANGTRACE_TIMEOUT=5m hangtrace run -- torchrun --nproc-per-node 8 train.py");
  verb->callback([command = take_command("run", arguments), &status] {
    if (command.empty()) throw Refusal("run needs a command: hangtrace run -- COMMAND");
    status = run(command);
  });
}

}  // namespace hangtrace::inspector
