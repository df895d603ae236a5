#include "tools/inspector/verbs/doctor/programs.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

namespace hangtrace::inspector::doctor {

namespace fs = std::filesystem;

std::optional<fs::path> find_program(const std::string& name) {
  const auto is_program = [](const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos)
    return is_program(name) ? std::optional<fs::path>(name) : std::nullopt;
  const char* search = std::getenv("PATH");
  std::istringstream folders(search != nullptr ? search : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::path path = fs::path(folder.empty() ? "." : folder) / name; is_program(path)) return path;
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
