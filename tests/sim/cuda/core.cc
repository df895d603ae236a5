#include "tests/sim/cuda/core.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <mutex>
#include <thread>

#include "tests/sim/environment.h"

namespace hangtrace::sim::cuda {
namespace {

std::string path_setting(const char* name) {
  std::string path = text_setting(name);
  return path.replace(path.find("%p"), 2, std::to_string(getpid()));
}

}  // namespace

void listen_for_cores() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (number_setting("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") == 0 || text_setting("SIM_GPU_CORE").empty())
      return;
    mkfifo(path_setting("CUDA_COREDUMP_PIPE").c_str(), 0600);
    std::thread([] {
      while (std::ifstream(path_setting("CUDA_COREDUMP_PIPE")).get() == EOF) {
      }
      std::ofstream(path_setting("CUDA_COREDUMP_FILE"))
          << std::ifstream(text_setting("SIM_GPU_CORE")).rdbuf();
      // As PyTorch does, once the context has failed.
      std::abort();
    }).detach();
  });
}

}  // namespace hangtrace::sim::cuda
