#include "tools/inspector/verbs/doctor/setup.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <sstream>

#include "dump/format/names.h"
#include "dump/live/file.h"
#include "dump/report/words.h"
#include "dump/store/keys.h"
#include "tools/inspector/input/elfutils.h"
#include "tools/inspector/terminal/refusal.h"
#include "tools/inspector/verbs/doctor/links.h"
#include "tools/inspector/verbs/doctor/programs.h"
#include "tools/inspector/verbs/preload.h"

namespace hangtrace::inspector::doctor {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestDriver = 12000;
constexpr int kOldestPython = 10;
constexpr int kNewestPython = 14;

bool loads(const fs::path& library) { return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr; }

Check check_library() try {
  const fs::path library = find_library();
  if (!loads(library)) return {"library", Status::Problem, dlerror()};
  if (!loads("libunwind.so.8") && !loads(library.parent_path() / "hangtrace/libunwind.so.8"))
    return {"library", Status::Warning,
            library.string() + ", but no libunwind: threads will have one frame each"};
  if (elfutils() == nullptr)
    return {"library", Status::Warning,
            library.string() + ", but no libdw: native frames will have no file or line"};
  return {"library", Status::Ok, library};
} catch (const Refusal& refusal) {
  return {"library", Status::Problem, refusal.what()};
}

Check check_settings(const Settings& settings) {
  if (!settings.enabled) return {"settings", Status::Problem, "HANGTRACE_ENABLE=0 turns tracing off"};
  if (!settings.warnings.empty())
    return {"settings", Status::Warning, fmt::format("{}", fmt::join(settings.warnings, "; "))};
  return {"settings", Status::Ok,
          fmt::format("an operation that waits {} is reported{}", duration_text(settings.timeout),
                      !settings.abort_on_hang ? ""
                      : settings.abort_any    ? ", and the job is ended, also if it waits outside NCCL"
                                              : ", and the job is ended")};
}

Check check_plugins(const fs::path& root) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, error)) {
    if (entry.path().extension() == ".so") names.push_back(entry.path().filename());
  }
  if (names.empty())
    return {"driver", Status::Warning,
            fmt::format("CUSTOM_DEVICE_ROOT is {}, where Paddle finds no plugin", root.string())};
  std::ranges::sort(names);
  return {"driver", Status::Ok,
          fmt::format("Paddle's custom device: {} in {}", fmt::join(names, ", "), root.string())};
}

Check check_driver(Marks marks) {
  const auto without_marks = [](const std::string& why) {
    return Check{"driver", Status::Warning, why + ": no GPU marks, so a stalled GPU or network is not found"};
  };
  if (marks == Marks::Off) return without_marks("HANGTRACE_MARKS=off");
  if (const char* root = std::getenv("CUSTOM_DEVICE_ROOT"); root != nullptr && *root != 0)
    return check_plugins(root);
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  const auto get_version =
      reinterpret_cast<int (*)(int*)>(driver != nullptr ? dlsym(driver, "cuDriverGetVersion") : nullptr);
  int version = 0;
  if (get_version == nullptr || get_version(&version) != 0)
    return without_marks("no CUDA driver on this machine");
  const std::string name = "CUDA " + cuda_version_text(version);
  return version < kOldestDriver ? without_marks(name + " is older than 12.0")
                                 : Check{"driver", Status::Ok, name};
}

// What stands in the way of writing into the folder or, if it is absent, of making it.
std::string obstacle_in(const fs::path& folder, bool must_be_private) {
  if (must_be_private && !open_private_folder(folder, false) && errno != ENOENT)
    return "it is not a folder of this user alone";
  fs::path nearest = fs::absolute(folder);
  while (access(nearest.c_str(), F_OK) != 0 && errno == ENOENT) {
    nearest = nearest.parent_path();
    // A private folder's parents are not made.
    if (must_be_private) break;
  }
  std::string probe = nearest / ".doctor-XXXXXX.tmp";
  Descriptor file(mkstemps(probe.data(), 4));
  if (!file) return std::strerror(errno);
  const std::string obstacle = write_all(file.get(), "probe") && file.close() ? "" : std::strerror(errno);
  unlink(probe.c_str());
  return obstacle;
}

Check check_folder(const Settings& settings) {
  const bool is_default = settings.folder.empty();
  const std::string folder = is_default ? default_folder() : settings.folder;
  if (const std::string obstacle = obstacle_in(folder, is_default); !obstacle.empty()) {
    return {"folder", settings.store ? Status::Warning : Status::Problem,
            fmt::format("cannot write to {}: {}", folder, obstacle)};
  }
  return {"folder", Status::Ok, folder + (settings.store ? "" : "; on several nodes, all must share it")};
}

Check check_live_folder(uint32_t entries) {
  const size_t size = live::file_size(entries);
  std::string obstacle = obstacle_in(live_folder(), true);
  std::error_code error;
  const fs::space_info space = fs::space(fs::path(live_folder()).parent_path(), error);
  if (!error && space.capacity != 0 && space.available < size + live::kLeftForTheJob)
    obstacle = fmt::format("only {} MiB are free", space.available >> 20);
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
    obstacle = "the limit on file size is too low";
  if (obstacle.empty()) return {"records", Status::Ok, live_folder() + ", where they outlive a killed rank"};
  return {"records", Status::Warning,
          fmt::format("cannot use {} ({}): a killed rank will leave only its last heartbeat", live_folder(),
                      obstacle)};
}

Check check_store(const store::Address& address) try {
  store::Connection connection(address, std::chrono::seconds(5));
  const std::string key = store::note_key("doctor");
  connection.run(std::array{store::Command{"SET", key, "", "EX", "10"}, store::Command{"GET", key},
                            store::Command{"DEL", key}});
  return {"store", Status::Ok, address.text()};
} catch (const store::Error& error) {
  return {"store", Status::Problem, fmt::format("cannot use {}: {}", address.text(), error.what())};
}

Check check_hook(const std::string& hook) {
  if (const std::optional<fs::path> program = find_program(hook)) return {"hook", Status::Ok, *program};
  return {"hook", Status::Warning, hook + " is not a program that can be run; it takes no arguments"};
}

// The words that the script prints.
std::istringstream ask_python(std::string interpreter, std::string script) {
  const Descriptor output(memfd_create("python", MFD_CLOEXEC));
  std::string flag = "-c";
  run_program(std::array<char*, 4>{interpreter.data(), flag.data(), script.data(), nullptr}, output.get());
  std::string answer;
  if (lseek(output.get(), 0, SEEK_SET) == 0) read_up_to(output, 4096, answer);
  return std::istringstream(answer);
}

}  // namespace

std::vector<Check> check_setup(const Settings& settings) {
  std::vector<Check> checks{
      check_library(),       check_settings(settings), check_driver(settings.marks),
      check_links(settings), check_folder(settings),   check_live_folder(settings.entries)};
  if (settings.store) checks.push_back(check_store(*settings.store));
  if (!settings.hook.empty()) checks.push_back(check_hook(settings.hook));
  return checks;
}

Check check_python(const std::string& interpreter) {
  const std::optional<fs::path> program = find_program(interpreter);
  if (!program) return {"python", Status::Ok, "no " + interpreter + " was found, and none is needed"};
  std::string kind;
  std::string level;
  std::string flags;
  int major = 0;
  int minor = 0;
  int micro = 0;
  try {
    ask_python(*program,
               "import platform, sys; print(' '.join(map(str, (platform.python_implementation(),)"
               " + tuple(sys.version_info[:4]) + ('-' + getattr(sys, 'abiflags', ''),))))") >>
        kind >> major >> minor >> micro >> level >> flags;
  } catch (const std::system_error& error) {
    return {"python", Status::Warning, fmt::format("cannot run {}: {}", program->string(), error.what())};
  }
  if (flags.empty()) return {"python", Status::Warning, program->string() + " does not tell its version"};
  const std::string name =
      fmt::format("{} {}.{}.{}{} at {}", kind, major, minor, micro, flags.substr(1), program->string());
  const bool known = kind == "CPython" && major == 3 && minor >= kOldestPython && minor <= kNewestPython &&
                     level != "alpha" && level != "beta" && flags.find_first_of("td") == std::string::npos;
  if (known) return {"python", Status::Ok, name};
  return {
      "python", Status::Warning,
      fmt::format(
          "{}: no Python lines in reports, which need a release build of CPython 3.{} to 3.{} with the GIL",
          name, kOldestPython, kNewestPython)};
}

}  // namespace hangtrace::inspector::doctor
