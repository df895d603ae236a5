#include "shim/stacks/activity.h"

#include <algorithm>

namespace hangtrace {
namespace {

constexpr std::string_view kCuda[] = {"libcuda", "libcudart", "libnccl", "libamdhip64", "libhsa", "librccl"};
constexpr std::string_view kSystem[] = {"[vdso]",     "ld",        "libanl",   "libc",      "libc++",
                                        "libdl",      "libffi",    "libgcc_s", "libm",      "libpthread",
                                        "libpython3", "libresolv", "librt",    "libstdc++", "libutil"};
// Their frames stand around those of the system's calls.
constexpr std::string_view kSanitizers[] = {"libasan", "libclang_rt", "libtsan"};

}  // namespace

Library classify_library(std::string_view path) {
  // Versions follow a dot or a dash, and so does the hash that a wheel gives its copy of a library.
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const std::string_view stem = name.substr(0, name.find_first_of(".-"));
  if (std::ranges::count(kCuda, stem) != 0) return Library::Cuda;
  const bool system = std::ranges::count(kSystem, stem) != 0 || std::ranges::count(kSanitizers, stem) != 0 ||
                      stem.starts_with("libnss_") || path.find("/lib-dynload/") != std::string_view::npos;
  return system ? Library::System : Library::Framework;
}

Activity judge_activity(std::span<const Conduct> threads) {
  // A top frame alone does not show who called it: the driver spins in libc and the vDSO too.
  const auto runs_unseen = [](const Conduct& thread) { return thread.ran && thread.frames <= 1; };
  if (std::ranges::any_of(threads, &Conduct::in_cuda)) return Activity::InCuda;
  if (std::ranges::any_of(threads, runs_unseen)) return Activity::Opaque;
  if (std::ranges::any_of(threads, &Conduct::ran)) return Activity::Busy;
  if (std::ranges::any_of(threads, &Conduct::in_framework)) return Activity::Opaque;
  if (!threads.empty() && std::ranges::all_of(threads, &Conduct::whole)) return Activity::Blocked;
  return Activity::Unknown;
}

}  // namespace hangtrace
