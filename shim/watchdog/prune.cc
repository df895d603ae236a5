#include "shim/watchdog/prune.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "dump/analysis/grouping.h"
#include "dump/format/codec.h"
#include "dump/format/names.h"
#include "dump/live/file.h"
#include "shim/base/process_status.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

struct Entry {
  std::string name;
  uint64_t bytes = 0;
  Duration age{};
};

// In the order of removal.
enum class Worth : uint8_t { Litter, Clean, Troubled, Running };

// Files that stay or go together.
struct Bundle {
  Worth worth = Worth::Litter;
  Duration age = Duration::max();  // of the newest
  std::vector<const Entry*> entries;

  void add(const Entry& entry, Worth at_least) {
    worth = std::max(worth, at_least);
    age = std::min(age, entry.age);
    entries.push_back(&entry);
  }
};

// A forked child shares the lock, so closing the descriptor would not be enough to release it.
class FolderLock {
 public:
  explicit FolderLock(const Descriptor& folder)
      : folder_(folder.get()), ours_(flock(folder_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {}
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { flock(folder_, LOCK_UN); }

  explicit operator bool() const { return ours_; }

 private:
  int folder_;
  bool ours_;
};

Duration duration_of(const timespec& time) { return time.tv_sec * 1s + time.tv_nsec * 1ns; }

std::vector<Entry> list_own_files(const Descriptor& folder) {
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  std::vector<Entry> entries;
  for (std::string& name : list_folder(folder).value_or(std::vector<std::string>())) {
    const bool own = is_dump(name) || is_bookkeeping(name);
    struct stat status{};
    if (own && fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode))
      entries.push_back(
          {std::move(name), static_cast<uint64_t>(status.st_size), now - duration_of(status.st_mtim)});
  }
  return entries;
}

// Whether a process has had this id for at least so long, and is thus no later heir to it.
bool has_lived_for(uint32_t pid, Duration age) {
  const auto ticks = static_cast<int64_t>(ProcessStatus(std::to_string(pid)).start_ticks);
  timespec uptime{};
  return ticks != 0 && clock_gettime(CLOCK_BOOTTIME, &uptime) == 0 &&
         duration_of(uptime) - ticks * (Duration(1s) / sysconf(_SC_CLK_TCK)) >= age;
}

// A frozen process writes no heartbeat, but it holds its live file, or at least its process id.
Worth worth_of(const Snapshot& latest, Duration silence, Duration doubt) {
  if (latest.exited) return latest.exit_status == 0 ? Worth::Clean : Worth::Troubled;
  if (!latest.gone) {
    const auto file = live::File::find(latest.pid, latest.instance);
    if (file ? file->held() : silence < doubt || has_lived_for(latest.pid, silence)) return Worth::Running;
  }
  // Python's multiprocessing ends its children with _exit, which leaves no note of an exit.
  const auto destroyed = [](const Membership& member) { return member.state == MemberState::Destroyed; };
  return std::ranges::all_of(latest.memberships, destroyed) ? Worth::Clean : Worth::Troubled;
}

std::vector<Bundle> bundle_by_job(const Descriptor& folder, const std::vector<Entry>& entries,
                                  Duration doubt) {
  std::map<const Entry*, Dump> states;
  std::vector<const Snapshot*> snapshots;
  std::unordered_map<const Snapshot*, Duration> ages;
  for (const Entry& entry : entries) {
    std::optional<Dump> state =
        is_dump(entry.name) ? try_to_read(open_in(folder, entry.name), Want::State) : std::nullopt;
    if (!state) continue;
    for (const Snapshot& snapshot : (states[&entry] = std::move(*state)).snapshots) {
      snapshots.push_back(&snapshot);
      ages[&snapshot] = entry.age;
    }
  }

  std::vector<Bundle> bundles;
  std::unordered_map<uint64_t, size_t> owners;  // by instance and by communicator
  for (const std::vector<ProcessSnapshots>& job : group_into_jobs(snapshots)) {
    Worth& worth = bundles.emplace_back().worth;
    for (const ProcessSnapshots& process : job) {
      worth = std::max({worth, worth_of(*process.latest, ages[process.latest], doubt),
                        process.saved != nullptr ? Worth::Troubled : Worth::Clean});
      owners[process.latest->instance] = bundles.size() - 1;
      if (const uint64_t core = owner_in(process.latest->gpu_core)) owners[core] = bundles.size() - 1;
      for (const Membership& member : process.latest->memberships) {
        // Under NCCL_COMM_ID several runs share a notice, and a running one needs it.
        size_t& owner = owners.try_emplace(member.id, bundles.size() - 1).first->second;
        if (bundles[owner].worth != Worth::Running) owner = bundles.size() - 1;
      }
    }
  }

  for (const Entry& entry : entries) {
    const auto state = states.find(&entry);
    const auto owner = state != states.end() ? owners.find(state->second.author().instance)
                       : is_dump(entry.name) ? owners.end()
                                             : owners.find(owner_in(entry.name));
    if (owner != owners.end()) {
      bundles[owner->second].add(entry, Worth::Clean);
    } else {
      // A dump that cannot be read may be a newer release's.
      const Worth otherwise = is_dump(entry.name) ? Worth::Clean : Worth::Litter;
      bundles.emplace_back().add(entry, entry.age < doubt ? Worth::Running : otherwise);
    }
  }
  return bundles;
}

}  // namespace

void prune_folder(const std::string& path, const FolderBounds& bounds) {
  const Descriptor folder = open_private_folder(path, false);
  if (!folder) return;
  const FolderLock lock(folder);
  if (!lock) return;
  const std::vector<Entry> entries = list_own_files(folder);
  uint64_t files = entries.size();
  uint64_t bytes = 0;
  bool stale = false;
  for (const Entry& entry : entries) {
    bytes += entry.bytes;
    stale = stale || entry.age > (entry.name.ends_with(kDraftSuffix) ? bounds.doubt : bounds.age);
  }
  const bool over = bytes > bounds.bytes || files > bounds.files;
  if (!over && !stale) return;

  std::vector<Bundle> bundles = bundle_by_job(folder, entries, bounds.doubt);
  std::erase_if(bundles, [](const Bundle& bundle) { return bundle.worth == Worth::Running; });
  std::ranges::sort(bundles, {}, [&](const Bundle& bundle) {
    return std::tuple(bundle.age <= bounds.age, bundle.worth, -bundle.age);
  });
  for (const Bundle& bundle : bundles) {
    // The hang that led to this very restart is the evidence that is wanted most.
    const bool last_trouble = bundle.worth == Worth::Troubled && &bundle == &bundles.back();
    const bool crowded = over && (bytes > bounds.bytes / 4 * 3 || files > bounds.files / 4 * 3);
    if (bundle.age <= bounds.age && bundle.worth != Worth::Litter && (!crowded || last_trouble)) break;
    for (const Entry* entry : bundle.entries) {
      unlinkat(folder.get(), entry->name.c_str(), 0);
      bytes -= entry->bytes;
      --files;
    }
  }
}

}  // namespace hangtrace
