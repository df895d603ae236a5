#include "tools/inspector/input/file_origin.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <future>
#include <set>
#include <unordered_map>

#include "dump/format/borrow.h"
#include "dump/format/names.h"
#include "dump/live/file.h"
#include "tools/inspector/input/readers.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 16;
// More than there may be cores, because a shared file system is slow to answer.
constexpr size_t kThreads = 8;
// How many files each thread holds at a time. A file may be a whole node's, and a history takes a megabyte.
constexpr size_t kStatesEach = 32;
constexpr size_t kDetailsEach = 2;

class Files : public Origin {
 public:
  explicit Files(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  [[nodiscard]] size_t size() const override { return paths_.size(); }
  [[nodiscard]] std::string name(size_t dump) const override { return paths_[dump]; }

  void read(std::span<const size_t> dumps, Want want, const Take& take) override {
    const size_t each = want == Want::State ? kStatesEach : kDetailsEach;
    const auto read_from = [&](size_t first) {
      std::vector<Reading> readings;
      readings.reserve(each);
      for (size_t i = first; i < std::min(first + each, dumps.size()); ++i)
        readings.push_back(read_input(paths_[dumps[i]], want));
      return readings;
    };
    // With both policies, a batch for which no thread can be started is read on this one.
    const auto policy =
        dumps.size() > each ? std::launch::async | std::launch::deferred : std::launch::deferred;
    std::deque<std::future<std::vector<Reading>>> batches;
    for (size_t started = 0, taken = 0; taken < dumps.size(); batches.pop_front()) {
      for (; batches.size() < kThreads && started < dumps.size(); started += each)
        batches.push_back(std::async(policy, read_from, started));
      for (Reading& reading : batches.front().get()) take(dumps[taken++], std::move(reading));
    }
  }

 private:
  std::vector<std::string> paths_;
};

class LiveFiles : public Origin {
 public:
  struct Process {
    uint32_t pid;
    uint64_t instance;
  };

  explicit LiveFiles(std::vector<Process> processes) : processes_(std::move(processes)) {}

  [[nodiscard]] size_t size() const override { return processes_.size(); }
  [[nodiscard]] std::string name(size_t dump) const override {
    return live_folder() + "/" + live_name(processes_[dump].pid, processes_[dump].instance);
  }

  void read(std::span<const size_t> dumps, Want want, const Take& take) override {
    for (const size_t dump : dumps) {
      const auto file = live::File::find(processes_[dump].pid, processes_[dump].instance);
      if (!file) continue;
      Snapshot snapshot = file->read(live::depth_for(want));
      if (const auto kept = live::read_kept(file->view().header(), want)) borrow_detail(snapshot, *kept);
      take(dump, Reading::of(std::move(snapshot), true));
    }
  }

 private:
  std::vector<Process> processes_;
};

const char* why_not_enter(const fs::directory_entry& folder, int depth) {
  std::error_code ignored;
  if (folder.is_symlink(ignored)) return "a link to a folder is followed only if it is given as a path";
  if (depth >= kMaxDepth) return "more than 16 folders deep";
  return access(folder.path().c_str(), R_OK | X_OK) != 0 ? "cannot be opened" : nullptr;
}

}  // namespace

std::unique_ptr<Origin> find_files(const std::string& path, std::vector<std::string>& skipped) {
  if (is_stream(path)) return std::make_unique<Files>(std::vector{path});
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw Refusal(path + ": " + error.message());
  if (!fs::is_directory(status)) return std::make_unique<Files>(std::vector{path});
  fs::recursive_directory_iterator walk(path, error);
  if (error) throw Refusal(path + ": " + error.message());
  std::vector<std::string> paths;
  for (; !error && walk != fs::recursive_directory_iterator(); walk.increment(error)) {
    std::error_code ignored;
    if (walk->is_directory(ignored)) {
      const char* why = why_not_enter(*walk, walk.depth());
      if (why == nullptr) continue;
      skipped.push_back(walk->path().native() + ": " + why);
      walk.disable_recursion_pending();
    } else if (walk->is_regular_file(ignored) && !is_bookkeeping(walk->path().filename().native())) {
      paths.push_back(walk->path());
    }
  }
  if (error) skipped.push_back(path + ": " + error.message());
  // Names begin with the host, so this also puts ranks that work together near each other in memory.
  std::ranges::sort(paths);
  return std::make_unique<Files>(std::move(paths));
}

std::unique_ptr<Origin> find_live_files(std::span<const Snapshot* const> snapshots) {
  const Descriptor folder = open_private_folder(live_folder(), false);
  std::vector<LiveFiles::Process> here;
  std::unordered_multimap<uint64_t, size_t> by_id;  // instances and communicators
  for (const std::string& name :
       (folder ? list_folder(folder) : std::nullopt).value_or(std::vector<std::string>()))
    try {
      if (!name.ends_with(kLiveSuffix)) continue;
      const live::File file(open_in(folder, name));
      const live::Header& header = file.view().header();
      by_id.emplace(header.instance, here.size());
      for (const Membership& member : live::read_memberships(file.view())) {
        if (!member.reused_id) by_id.emplace(member.id, here.size());
      }
      here.push_back({header.pid, header.instance});
    } catch (const FormatError&) {
      continue;
    }
  std::set<size_t> linked;
  const auto follow = [&](uint64_t id) {
    for (auto [entry, end] = by_id.equal_range(id); entry != end; ++entry) linked.insert(entry->second);
    by_id.erase(id);
  };
  for (size_t i = 0; i < snapshots.size() && !by_id.empty(); ++i) {
    follow(snapshots[i]->instance);
    // A process may be killed before its spokesman has told of it.
    if (snapshots[i]->source == Source::Library)
      std::ranges::for_each(snapshots[i]->memberships, follow, &Membership::id);
  }
  std::vector<LiveFiles::Process> processes;
  processes.reserve(linked.size());
  for (const size_t index : linked) processes.push_back(here[index]);
  return std::make_unique<LiveFiles>(std::move(processes));
}

}  // namespace hangtrace::inspector
