#include "tools/inspector/verbs/doctor/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "dump/format/names.h"
#include "dump/report/headline.h"
#include "dump/report/words.h"
#include "tools/inspector/input/evidence.h"
#include "tools/inspector/terminal/refusal.h"
#include "tools/inspector/verbs/doctor/loaded.h"
#include "tools/inspector/verbs/doctor/programs.h"
#include "tools/inspector/verbs/doctor/setup.h"
#include "tools/inspector/verbs/preload.h"

namespace hangtrace::inspector::doctor {
namespace {

namespace fs = std::filesystem;

struct Seen {
  std::set<std::string> versions;
  size_t ranks = 0;
  size_t ranks_expected = 0;
  uint64_t calls = 0;
  std::string fault;
  std::string device_type;
  bool marked = false;
};

// Inside HANGTRACE_DIR if that can be, because other nodes may share it.
fs::path make_folder(const std::string& dumps) {
  for (const fs::path& parent :
       {fs::path(dumps), fs::path(default_folder()).parent_path(), fs::path("/tmp")}) {
    std::error_code ignored;
    if (parent.empty()) continue;
    fs::create_directories(parent, ignored);
    std::string folder = fs::absolute(parent) / "hangtrace-doctor-XXXXXX";
    if (mkdtemp(folder.data()) != nullptr) return folder;
  }
  throw Refusal(std::string("cannot make a folder for the command's dumps: ") + std::strerror(errno));
}

Seen read_dumps(const fs::path& folder) try {
  Evidence evidence(std::array{folder.string()});
  Seen seen;
  std::set<uint64_t> processes;
  for (const Report& job : evidence.judge()) {
    seen.ranks += job.ranks.size();
    seen.ranks_expected += job.ranks_expected;
    if (job.verdict != Verdict::Healthy) seen.fault = fmt::format("{}: {}", name(job.verdict), headline(job));
    for (const RankInfo& rank : job.ranks) {
      const Snapshot& latest = evidence.latest(*rank.snapshot);
      if (!processes.insert(latest.instance).second) continue;
      seen.versions.insert(nccl_version_text(latest.nccl_version));
      if (!latest.device_type.empty()) seen.device_type = latest.device_type;
      seen.marked = seen.marked || latest.marks != Marks::Off;
      for (const Channel& channel : latest.channels) seen.calls += channel.issued;
    }
  }
  return seen;
} catch (const Refusal&) {
  return {};
}

bool is_named(const std::string& path, std::string_view start) {
  return fs::path(path).filename().native().starts_with(start);
}

std::vector<std::string> shared_copies(const Loaded& loaded) {
  std::vector<std::string> copies;
  std::ranges::copy_if(loaded.libraries, std::back_inserter(copies), [](const std::string& library) {
    return is_named(library, "libnccl.so") || is_named(library, "librccl.so");
  });
  return copies;
}

std::string why_unseen(const Loaded& loaded, const Settings& settings) {
  if (!settings.enabled) return "HANGTRACE_ENABLE=0 passes them all through";
  const std::vector<std::string> shared = shared_copies(loaded);
  std::vector<fs::path> files;
  files.reserve(loaded.programs.size() + loaded.libraries.size());
  for (const std::string& program : loaded.programs) files.push_back(find_program(program).value_or(""));
  for (const std::string& library : loaded.libraries) {
    if (std::ranges::count(shared, library) == 0 && !is_named(library, "libhangtrace.so"))
      files.emplace_back(library);
  }
  // Beside a shared NCCL, a file that defines its functions is more likely a stub that calls it.
  const auto holder = std::ranges::find_if(files, contains_nccl);
  if (holder != files.end() && shared.empty()) {
    return fmt::format(
        "NCCL is linked statically into {}, and so is invisible to hangtrace; link it to libnccl.so.2 "
        "instead",
        holder->string());
  }
  if (std::ranges::none_of(loaded.libraries,
                           [](const std::string& path) { return is_named(path, "libhangtrace.so"); }))
    return "the library was not loaded: the program is static or set-user-ID";
  if (shared.empty() && std::ranges::any_of(loaded.libraries, [](const std::string& path) {
        return is_named(path, "libpaddle.so");
      })) {
    return "Paddle made no communicator through NCCL or a plugin. Start it with paddle.distributed.launch, "
           "and look "
           "for a warning in each rank's log";
  }
  if (shared.empty()) {
    return "no NCCL was loaded on this machine. If the ranks run elsewhere or lose LD_PRELOAD on the way, "
           "put "
           "`hangtrace doctor --` inside the launcher's command";
  }
  return fmt::format(
      "{} was loaded, but no communicator was created through it{}", shared.front(),
      holder != files.end()
          ? fmt::format("; {} may have NCCL linked statically, which is invisible", holder->string())
          : "");
}

Check check_calls(const Seen& seen, const Loaded& loaded, const Settings& settings) {
  if (seen.ranks == 0) return {"nccl", Status::Problem, "no call was seen: " + why_unseen(loaded, settings)};
  const std::vector<std::string> copies = shared_copies(loaded);
  const bool all = seen.ranks >= seen.ranks_expected;
  const bool lacks_events = !seen.device_type.empty() && !seen.marked;
  const std::string library =
      seen.device_type.empty()
          ? fmt::format("NCCL {}{}{}", fmt::join(seen.versions, " and "), copies.empty() ? "" : " at ",
                        fmt::join(copies, " and "))
          : fmt::format("Paddle's device {}{}", seen.device_type,
                        lacks_events ? ", with no marks, which need its query_event" : "");
  return {"nccl", all && !lacks_events ? Status::Ok : Status::Warning,
          fmt::format("{}: {} call{} from {} of {} ranks{}", library, seen.calls, seen.calls == 1 ? "" : "s",
                      seen.ranks, seen.ranks_expected,
                      all ? "" : "; the others are not traced, or not under this command")};
}

}  // namespace

std::vector<Check> try_command(std::span<char* const> command, const Settings& settings, int output) {
  const fs::path library = find_library();
  const fs::path folder = make_folder(settings.folder);
  add_to_preload(library);
  setenv("HANGTRACE_DIR", folder.c_str(), 1);
  log_loading_into(folder);
  int status = 0;
  try {
    status = run_program(command, output);
  } catch (const std::system_error& error) {
    fs::remove_all(folder);
    return {{"command", Status::Problem, fmt::format("cannot run {}: {}", command[0], error.what())}};
  }
  unsetenv("LD_DEBUG");
  Loaded loaded = read_loading_logs(folder);
  // A static program has no loader to log it.
  if (loaded.programs.empty()) loaded.programs.emplace_back(command[0]);
  const Seen seen = read_dumps(folder);

  std::vector<Check> checks;
  const auto is_python = [](const std::string& program) {
    return is_named(program, "python") || is_named(program, "pypy");
  };
  if (const auto python = std::ranges::find_if(loaded.programs, is_python); python != loaded.programs.end())
    checks.push_back(check_python(*python));
  checks.push_back(
      {"command", status == 0 ? Status::Ok : Status::Warning, fmt::format("exited with status {}", status)});
  checks.push_back(check_calls(seen, loaded, settings));
  if (seen.fault.empty()) {
    fs::remove_all(folder);
  } else {
    checks.push_back(
        {"verdict", Status::Warning, fmt::format("{}; the dumps are in {}", seen.fault, folder.string())});
  }
  return checks;
}

}  // namespace hangtrace::inspector::doctor
