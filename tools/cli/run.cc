// hangtrace run -- COMMAND
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "dump/report/words.h"
#include "tools/cli/verbs.h"

namespace hangtrace::cli {
namespace {

namespace fs = std::filesystem;

// Beside this program in an installation or a build folder.
std::string find_library() {
  const fs::path top = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const char* folder : {"lib", "shim"}) {
    std::string library = top / folder / "libhangtrace.so";
    if (!fs::exists(library)) continue;
    if (library.find_first_of(" :") != std::string::npos)
      throw Refusal("LD_PRELOAD cannot name a path with a space or a colon: " + library);
    return library;
  }
  throw Refusal("cannot find " + (top / "lib/libhangtrace.so").string());
}

// It goes last, because a sanitizer's runtime has to be first.
std::string preload_list(const std::string& library) {
  const char* value = std::getenv("LD_PRELOAD");
  std::string list = value != nullptr ? value : "";
  if (list.find("libhangtrace.so") != std::string::npos) return list;
  return list.empty() ? library : list + ":" + library;
}

// `command` is the tail of main's arguments, and so ends in a null.
int run(std::span<char* const> command) {
  setenv("LD_PRELOAD", preload_list(find_library()).c_str(), 1);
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
  // The command's words are taken before the parser sees them, because it would interpret some.
  std::span<char* const> command;
  if (arguments.size() > 2 && std::string_view(arguments[1]) == "run") {
    const std::string_view next = arguments[2];
    if (next == "--" || !next.starts_with('-')) {
      command = arguments.subspan(next == "--" ? 3 : 2);
      arguments = arguments.first(2);
    }
  }
  verb->callback([command, &status] {
    if (command.empty()) throw Refusal("run needs a command: hangtrace run -- COMMAND");
    status = run(command);
  });
}

}  // namespace hangtrace::cli
