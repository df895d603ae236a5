#include "shim/watchdog/hook.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "dump/base/files.h"
#include "dump/report/words.h"
#include "shim/base/output.h"
#include "shim/watchdog/supervisor.h"

namespace hangtrace {
namespace {

// Empty if all went well.
std::string complaint(const Outcome& outcome, Duration limit) {
  switch (outcome.kind) {
    case Outcome::Kind::NotStarted:
      return fmt::format("cannot be started ({})", std::strerror(outcome.number));
    case Outcome::Kind::Exited:
      return outcome.number == 0 ? "" : fmt::format("exited with status {}", outcome.number);
    case Outcome::Kind::Signalled:
      return fmt::format("was ended by signal {}", outcome.number);
    case Outcome::Kind::Overran:
      return fmt::format("did not finish within {} and was killed", duration_text(limit));
    case Outcome::Kind::Lost:
      break;
  }
  return "may not have finished: the process that watched it was killed";
}

}  // namespace

Hook::Hook(const std::string& program, Duration limit, const char* const* environment)
    : program_(program), limit_(limit) {
  constexpr std::string_view kPath = "PATH=";
  std::string_view search = "/usr/local/bin:/usr/bin:/bin";
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with(kPath)) search = entry.substr(kPath.size());
    // A hook that tests the network with NCCL must not start itself again.
    if (!entry.starts_with("HANGTRACE_HOOK=")) environment_.emplace_back(entry);
  }
  paths_ = program_paths(program, search);
}

void Hook::run(std::string_view json, std::atomic<bool>& started) const noexcept try {
  const char* const arguments[] = {program_.c_str(), nullptr};
  std::vector<const char*> environment(environment_.size() + 1);
  for (size_t i = 0; i < environment_.size(); ++i) environment[i] = environment_[i].c_str();

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const Outcome outcome = supervise({paths_, arguments, environment.data(), json, limit_, &started});
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  if (const std::string text = complaint(outcome, limit_); !text.empty())
    warn(fmt::format("HANGTRACE_HOOK, {}, {}", program_, text));
  started = true;
} catch (const std::exception&) {
  warn("HANGTRACE_HOOK failed: out of memory");
  started = true;
}

}  // namespace hangtrace
