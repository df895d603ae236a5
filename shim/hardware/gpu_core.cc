#include "shim/hardware/gpu_core.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "dump/base/files.h"
#include "dump/base/random.h"
#include "dump/format/names.h"

namespace hangtrace {
namespace {

// Random, since containers reuse process ids. 0 until it is prepared.
uint64_t core_token = 0;

// The driver puts the id in place of "%p", which suits a forked child too.
std::string core_stem(std::string_view pid) { return fmt::format("{:016x}-{}", core_token, pid); }

std::string pipe_path(std::string_view pid) { return live_folder() + "/" + core_stem(pid) + ".pipe"; }

bool is_set_up_by_the_user() {
  const char* file = std::getenv("CUDA_COREDUMP_FILE");
  if (file != nullptr) return !std::string_view(file).ends_with(kGpuCoreSuffix);
  return std::getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != nullptr ||
         std::getenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") != nullptr;
}

}  // namespace

void prepare_gpu_core(const Settings& settings) {
  const std::string folder = absolute_path(settings.folder.empty() ? default_folder() : settings.folder);
  if (!settings.enabled || !settings.gpu_core || !settings.abort_on_hang || is_set_up_by_the_user() ||
      folder.find('%') != std::string::npos || !open_private_folder(live_folder(), true))
    return;
  core_token = random_id();
  setenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1", 1);
  setenv("CUDA_COREDUMP_PIPE", pipe_path("%p").c_str(), 1);
  setenv("CUDA_COREDUMP_FILE", fmt::format("{}/{}{}", folder, core_stem("%p"), kGpuCoreSuffix).c_str(), 1);
  setenv("CUDA_COREDUMP_GENERATION_FLAGS",
         "skip_abort,skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,"
         "skip_constbank_memory",
         1);
}

std::string gpu_core_name() {
  return core_token != 0 ? core_stem(std::to_string(getpid())).append(kGpuCoreSuffix) : "";
}

void take_gpu_core() noexcept try {
  if (core_token == 0) return;
  const Descriptor pipe(
      open(pipe_path(std::to_string(getpid())).c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  if (!pipe) return;
  // The core makes the context fail, and PyTorch aborts when it sees that. The process is about to be ended
  // with the status that launchers are told to expect, so that thread only has to wait.
  std::signal(SIGABRT, [](int /*signal*/) {
    for (;;) pause();
  });
  write_all(pipe.get(), "1\n", 0);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job is ended without a core.
}

void remove_gpu_core_pipe() noexcept try {
  if (core_token != 0) unlink(pipe_path(std::to_string(getpid())).c_str());
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a pipe takes no room.
}

}  // namespace hangtrace
