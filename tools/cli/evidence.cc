#include "tools/cli/evidence.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "dump/analysis/analyze.h"
#include "dump/analysis/outdated.h"
#include "dump/format/codec.h"
#include "dump/format/excerpt.h"
#include "dump/format/live_file.h"
#include "dump/report/words.h"
#include "tools/cli/log_input.h"
#include "tools/cli/verbs.h"

namespace hangtrace::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 16;
constexpr size_t kDetailForAllUpTo = 256;  // ranks

Descriptor open_input(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) throw FormatError(std::strerror(errno));
  return file;
}

bool is_bookkeeping(const std::string& name) {
  return name.ends_with(kNoticeSuffix) || name.ends_with(kClaimSuffix) ||
         (name.starts_with('.') && name.ends_with(".tmp"));
}

}  // namespace

Evidence::Evidence(std::span<const std::string> paths) {
  for (const std::string& path : paths) add_path(path);
  if (sources_.empty()) {
    const std::string where = paths.size() == 1 ? paths[0] : "the paths given";
    if (skipped_.empty())
      throw Refusal("no dumps in " + where + ": it is empty; was it the job's HANGTRACE_DIR?");
    const std::string more =
        skipped_.size() > 1 ? " (and " + std::to_string(skipped_.size() - 1) + " more)" : "";
    throw Refusal("no dumps to read: " + skipped_.front() + more);
  }
  add_live_files();
  forget_outdated();
}

void Evidence::add_path(const fs::path& path) {
  if (is_stream(path)) {
    add_log(path);
    return;
  }
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw Refusal(path.string() + ": " + error.message());
  if (!fs::is_directory(status)) {
    add_file(path);
    return;
  }
  fs::recursive_directory_iterator walk(path, error);
  if (error) throw Refusal(path.string() + ": " + error.message());
  for (; !error && walk != fs::recursive_directory_iterator(); walk.increment(error)) {
    std::error_code ignored;
    if (walk->is_directory(ignored)) {
      const bool too_deep = walk.depth() >= kMaxDepth;
      if (!too_deep && access(walk->path().c_str(), R_OK | X_OK) == 0) continue;
      skipped_.push_back(walk->path().string() +
                         (too_deep ? ": more than 16 folders deep" : ": cannot be opened"));
      walk.disable_recursion_pending();
    } else if (walk->is_regular_file(ignored) && !is_bookkeeping(walk->path().filename())) {
      add_file(walk->path());
    }
  }
  if (error) skipped_.push_back(path.string() + ": " + error.message());
}

void Evidence::add_file(const std::string& path) try {
  const bool live = path.ends_with(kLiveSuffix);
  sources_.push_back({live ? live::File(open_input(path)).read(live::Depth::State)
                           : read_dump(open_input(path), Want::State),
                      path, live});
} catch (const FormatError& error) {
  if (error.what() == kNotADump) {
    add_log(path);
  } else {
    skipped_.push_back(path + ": " + error.what());
  }
}

void Evidence::add_log(const std::string& path) try {
  Log log = read_log(path);
  if (const std::string lines = skipped_lines(log); !lines.empty()) skipped_.push_back(path + ": " + lines);
  lost_a_wait_ = lost_a_wait_ || log.lost_a_wait;
  for (Snapshot& snapshot : log.snapshots) sources_.push_back({std::move(snapshot)});
} catch (const FormatError& error) {
  skipped_.push_back(path + ": " + error.what());
}

void Evidence::forget_outdated() {
  std::vector<const Snapshot*> snapshots;
  snapshots.reserve(sources_.size());
  for (const Source& source : sources_) snapshots.push_back(&source.snapshot);
  const std::unordered_set<const Snapshot*> outdated = find_outdated(snapshots);
  for (Source& source : sources_) {
    if (outdated.contains(&source.snapshot)) forget_positions(source.snapshot);
  }
}

// A live file is newer than any heartbeat, and is all there is of what a killed rank did since its last.
void Evidence::add_live_files() {
  const Descriptor folder = open_private_folder(live_folder(), false);
  if (!folder) return;
  std::unordered_set<std::string> names;
  for (std::string& name : list_folder(folder).value_or(std::vector<std::string>()))
    names.insert(std::move(name));
  for (size_t i = 0, count = sources_.size(); i < count && !names.empty(); ++i) {
    const Snapshot& known = sources_[i].snapshot;
    if (names.erase(live_name(known.pid, known.instance).append(kLiveSuffix)) == 0) continue;
    if (const auto file = live::File::find(known.pid, known.instance))
      sources_.push_back({file->read(live::Depth::State), {}, true});
  }
  // What a process saw of its peers is in its heartbeats alone.
  std::unordered_map<uint64_t, const Snapshot*> heartbeats;
  for (const Source& source : sources_) {
    if (!source.live && source.snapshot.round == 0 && !source.snapshot.sightings.empty())
      heartbeats[source.snapshot.instance] = &source.snapshot;
  }
  for (Source& source : sources_) {
    const auto heartbeat = heartbeats.find(source.snapshot.instance);
    if (!source.live || heartbeat == heartbeats.end()) continue;
    source.snapshot.sightings = heartbeat->second->sightings;
    for (Sighting& sighting : source.snapshot.sightings)
      sighting.since += std::max(source.snapshot.pulse - heartbeat->second->pulse, Duration{});
  }
}

void Evidence::load_detail(Source& source) try {
  Snapshot& snapshot = source.snapshot;
  if (snapshot.logged) return;
  if (!source.live) {
    Snapshot full = read_dump(open_input(source.path), Want::Detail);
    if (full.detail) snapshot = std::move(full);
    return;
  }
  const auto file = source.path.empty() ? live::File::find(snapshot.pid, snapshot.instance)
                                        : live::File(open_input(source.path));
  if (!file) return;
  std::vector<Sighting> sightings = std::move(snapshot.sightings);
  snapshot = file->read(live::Depth::Full);
  snapshot.sightings = std::move(sightings);
} catch (const FormatError& error) {
  skipped_.push_back(source.path + ": its history and stacks: " + error.what());
}

std::vector<Report> Evidence::judge(bool all_stacks) {
  std::vector<const Snapshot*> snapshots;
  snapshots.reserve(sources_.size());
  for (const Source& source : sources_) snapshots.push_back(&source.snapshot);
  std::vector<Report> reports = analyze(snapshots);
  if (reports.empty()) throw Refusal("no process in these dumps had created a communicator");

  const Report& newest = reports.back();
  std::unordered_set<uint64_t> wanted;
  for (const Snapshot* snapshot : newest.of_interest()) wanted.insert(snapshot->instance);
  // For a transport hang, every rank's settings matter, but no history does.
  const bool few = newest.ranks.size() <= kDetailForAllUpTo;
  const std::unordered_set<uint64_t> with_history = wanted;
  if (few || all_stacks || newest.verdict == Verdict::Transport) {
    for (const RankInfo& rank : newest.ranks) wanted.insert(rank.snapshot->instance);
  }
  if (wanted.empty()) return with_lost_waits(std::move(reports));
  reports.clear();
  for (Source& source : sources_) {
    if (!wanted.contains(source.snapshot.instance)) continue;
    load_detail(source);
    Detail* detail = source.snapshot.detail.get();
    if (few || detail == nullptr || source.snapshot.logged || with_history.contains(source.snapshot.instance))
      continue;
    *detail = all_stacks ? Detail{.modules = std::move(detail->modules),
                                  .threads = std::move(detail->threads),
                                  .settings = std::move(detail->settings)}
                         : Detail{.settings = std::move(detail->settings)};
  }
  return with_lost_waits(analyze(snapshots));
}

// A job is not healthy just because its stuck lines cannot be read.
std::vector<Report> Evidence::with_lost_waits(std::vector<Report> reports) const {
  for (Report& report : reports) {
    if (!lost_a_wait_ || report.verdict != Verdict::Healthy || logged_ranks(report) == 0) continue;
    report.verdict = Verdict::Unknown;
    report.cause = Cause::Unheard;
  }
  return reports;
}

}  // namespace hangtrace::cli
