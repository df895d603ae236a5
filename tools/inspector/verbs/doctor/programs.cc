#include "tools/inspector/verbs/doctor/programs.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "dump/base/files.h"

namespace hangtrace::inspector::doctor {

namespace fs = std::filesystem;

std::optional<fs::path> find_program(const std::string& name) {
  const char* search = std::getenv("PATH");
  for (const std::string& path : program_paths(name, search != nullptr ? search : "/bin:/usr/bin")) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

int run_program(std::span<char* const> command, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output != STDOUT_FILENO) posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  // Unlike ignoring the signal, a handler does not pass to the command.
  const auto before = std::signal(SIGINT, [](int /*signal*/) {});
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0], &actions, nullptr, command.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::signal(SIGINT, before);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace hangtrace::inspector::doctor
