#include "shim/runtime/ranks.h"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "dump/base/files.h"
#include "shim/base/process_status.h"
#include "shim/record/launcher.h"

namespace hangtrace {
namespace {

constexpr int kAncestorsAsked = 8;
constexpr size_t kLargestProcFile = 16 << 20;
constexpr size_t kWordsOfAProgram = 4;  // as in "python -u -m MODULE"

// Those that import a framework.
constexpr std::string_view kLaunchers[] = {
    "torchrun",   "torch.distributed.run",     "torch.distributed.launch",
    "accelerate", "accelerate-launch",         "accelerate.commands.launch",
    "deepspeed",  "deepspeed.launcher.launch", "ft_launcher",
    "fleetrun",   "paddle.distributed.launch"};

bool mentions(std::string_view text, std::string_view part) noexcept {
  return text.find(part) != std::string_view::npos;
}

bool names_a_framework(std::string_view paths) noexcept {
  const char* preload = std::getenv("LD_PRELOAD");
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"libtorch_cpu.so", "libpaddle.so", "libnccl.so", "librccl.so"},
      [&](std::string_view name) {
        return mentions(paths, name) && (preload == nullptr || !mentions(preload, name));
      });
}

// A file of strings that each end in a NUL.
class ProcList {
 public:
  ProcList(const std::string& process, const char* name)
      : text_(read_file("/proc/" + process + name, kLargestProcFile).value_or("")) {
    for (size_t at = 0; at < text_.size(); at += std::strlen(&text_[at]) + 1) entries.push_back(&text_[at]);
    entries.push_back(nullptr);
  }
  ProcList(const ProcList&) = delete;
  ProcList& operator=(const ProcList&) = delete;

  std::vector<const char*> entries;  // the last is null

 private:
  std::string text_;
};

bool is_launcher(const std::string& process) {
  const ProcList words(process, "/cmdline");
  for (size_t i = 0; i < kWordsOfAProgram && words.entries[i] != nullptr; ++i) {
    const std::string_view word = words.entries[i];
    if (std::ranges::count(kLaunchers, word.substr(word.rfind('/') + 1)) != 0) return true;
    if (i > 0 && !word.starts_with('-')) break;
  }
  return false;
}

}  // namespace

bool has_loaded_a_framework() noexcept {
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* /*data*/) {
    return names_a_framework(info->dlpi_name) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, nullptr) != 0;
}

// An ancestor with a framework is the rank, unless it is a launcher, or was started under another number.
bool is_launcher_or_helper() {
  if (is_launcher("self")) return true;
  const Placement own = read_rank(environ);
  auto ancestor = static_cast<uint64_t>(getppid());
  for (int asked = 0; asked < kAncestorsAsked && ancestor != 0; ++asked) {
    const std::string process = std::to_string(ancestor);
    if (names_a_framework(read_file("/proc/" + process + "/maps", kLargestProcFile).value_or(""))) {
      const Placement theirs = read_rank(ProcList(process, "/environ").entries.data());
      return !is_launcher(process) &&
             (theirs.rank < 0 || (theirs.rank == own.rank && theirs.size == own.size));
    }
    ancestor = ProcessStatus(process).parent;
  }
  return false;
}

}  // namespace hangtrace
