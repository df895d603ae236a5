#include "tools/cli/evidence.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <unordered_set>

#include "dump/analysis/analyze.h"
#include "dump/analysis/outdated.h"
#include "dump/format/excerpt.h"
#include "dump/report/words.h"
#include "dump/store/address.h"
#include "tools/cli/file_origin.h"
#include "tools/cli/log_input.h"
#include "tools/cli/progress.h"
#include "tools/cli/store_origin.h"
#include "tools/cli/verbs.h"
#include "tools/recorder/input.h"

namespace hangtrace::cli {
namespace {

// With both policies, the task is run on this thread if no other can be started.
void side_by_side(const Task& one, const Task& other) {
  std::future<void> first = std::async(std::launch::async | std::launch::deferred, one);
  other();
  first.get();
}

}  // namespace

Evidence::Evidence(std::span<const std::string> paths) {
  for (const std::string& path : paths) add_path(path);
  finish_reading(paths.size() == 1 ? paths[0] : "the paths given");
}

Evidence::Evidence(std::unique_ptr<Origin> origin) {
  add(std::move(origin));
  finish_reading("the input");
}

void Evidence::add_path(const std::string& path) {
  if (store::is_url(path)) {
    add(find_in_store(path));
  } else if (is_stream(path)) {
    add_log(path);
  } else {
    add(find_files(path, skipped_));
  }
}

void Evidence::add(std::unique_ptr<Origin> origin) {
  Origin& from = *origins_.emplace_back(std::move(origin));
  std::vector<size_t> all(from.size());
  std::iota(all.begin(), all.end(), 0);
  Progress progress("reading dumps", all.size());
  from.read(all, Want::State, [&](size_t dump, Reading reading) {
    progress.advance();
    if (reading.snapshot) {
      pool_.take_from(*reading.snapshot);
      sources_.push_back({std::move(*reading.snapshot), &from, dump, reading.live});
    } else if (reading.may_be_a_log && recorder::is_trace_file(from.name(dump))) {
      traces_.push_back(from.name(dump));
    } else if (reading.may_be_a_log) {
      add_log(from.name(dump));
    } else if (!reading.problem.empty()) {
      skipped_.push_back(from.name(dump) + ": " + reading.problem);
    }
  });
}

void Evidence::add_log(const std::string& path) try {
  Log log = read_log(path);
  if (const std::string lines = skipped_lines(log); !lines.empty()) skipped_.push_back(path + ": " + lines);
  lost_a_wait_ = lost_a_wait_ || log.lost_a_wait;
  for (Snapshot& snapshot : log.snapshots)
    sources_.push_back({.snapshot = std::move(snapshot), .settled = true});
} catch (const FormatError& error) {
  skipped_.push_back(path + ": " + error.what());
}

// A job that has both would be counted twice, and hangtrace's own evidence says more.
void Evidence::add_traces() {
  if (sources_.empty()) {
    add(recorder::read_trace_files(std::move(traces_), skipped_));
    return;
  }
  for (const std::string& path : traces_)
    skipped_.push_back(path +
                       ": not a hangtrace dump; Flight Recorder dumps are read only where there is none");
}

void Evidence::finish_reading(const std::string& where) {
  if (!traces_.empty()) add_traces();
  if (sources_.empty()) {
    if (skipped_.empty() && store::is_url(where))
      throw Refusal("no dumps in " + where + ": was it the job's HANGTRACE_STORE, within the last day?");
    if (skipped_.empty())
      throw Refusal("no dumps in " + where + ": it is empty; was it the job's HANGTRACE_DIR?");
    const std::string more =
        skipped_.size() > 1 ? " (and " + std::to_string(skipped_.size() - 1) + " more)" : "";
    throw Refusal("no dumps to read: " + skipped_.front() + more);
  }
  // A live file is newer than any heartbeat, and is all there is of what a killed rank did since its last.
  add(find_live_files(snapshots()));
  share_sightings();
  forget_outdated();
}

// What a process saw of its peers is in its heartbeats, and not in its live file.
void Evidence::share_sightings() {
  std::unordered_map<uint64_t, const Snapshot*> heartbeats;
  for (const Source& source : sources_) {
    if (source.live || source.snapshot.round != 0 || source.snapshot.sightings.empty()) continue;
    const Snapshot*& newest = heartbeats[source.snapshot.instance];
    if (newest == nullptr || source.snapshot.pulse > newest->pulse) newest = &source.snapshot;
  }
  for (Source& source : sources_) {
    const auto heartbeat = source.live ? heartbeats.find(source.snapshot.instance) : heartbeats.end();
    if (heartbeat == heartbeats.end()) continue;
    source.snapshot.sightings = heartbeat->second->sightings;
    for (Sighting& sighting : source.snapshot.sightings)
      sighting.since += std::max(source.snapshot.pulse - heartbeat->second->pulse, Duration{});
  }
}

void Evidence::forget_outdated() {
  const std::unordered_set<const Snapshot*> outdated = find_outdated(snapshots());
  for (Source& source : sources_) {
    if (!outdated.contains(&source.snapshot)) continue;
    forget_positions(source.snapshot);
    source.settled = true;
  }
}

std::vector<const Snapshot*> Evidence::snapshots() const {
  std::vector<const Snapshot*> all;
  all.reserve(sources_.size());
  for (const Source& source : sources_) all.push_back(&source.snapshot);
  return all;
}

std::vector<Report> Evidence::judge() const {
  std::vector<Report> reports = analyze(snapshots(), pool_, side_by_side);
  if (reports.empty()) throw Refusal("no process in these dumps had created a communicator");
  // A job is not healthy just because its stuck lines cannot be read.
  for (Report& report : reports) {
    if (!lost_a_wait_ || report.verdict != Verdict::Healthy || logged_ranks(report) == 0) continue;
    report.verdict = Verdict::Unknown;
    report.cause = Cause::Unheard;
  }
  return reports;
}

void Evidence::read_detail(const std::function<bool(const Snapshot&)>& picks,
                           const std::function<void(Source&, Snapshot)>& take) {
  std::unordered_map<const Origin*, std::vector<Source*>> by_origin;
  for (Source& source : sources_) {
    if (!source.settled && picks(source.snapshot)) by_origin[source.origin].push_back(&source);
  }
  for (const std::unique_ptr<Origin>& origin : origins_) {
    std::vector<size_t> dumps;
    std::unordered_map<size_t, Source*> picked;
    for (Source* source : by_origin[origin.get()]) {
      dumps.push_back(source->dump);
      picked[source->dump] = source;
    }
    if (dumps.empty()) continue;
    Progress progress("reading histories and stacks", dumps.size());
    origin->read(dumps, Want::Detail, [&](size_t dump, Reading reading) {
      progress.advance();
      Source& source = *picked.at(dump);
      if (!reading.problem.empty())
        skipped_.push_back(origin->name(dump) + ": its history and stacks: " + reading.problem);
      if (reading.snapshot && reading.snapshot->detail &&
          reading.snapshot->instance == source.snapshot.instance)
        take(source, std::move(*reading.snapshot));
      if (!reading.problem.empty()) source.settled = true;
    });
  }
}

bool Evidence::load_detail(std::span<const Snapshot* const> snapshots) {
  std::unordered_set<uint64_t> instances;
  for (const Snapshot* snapshot : snapshots) instances.insert(snapshot->instance);
  bool loaded = false;
  read_detail([&](const Snapshot& snapshot) { return instances.contains(snapshot.instance); },
              [&](Source& source, Snapshot full) {
                if (source.live) full.sightings = std::move(source.snapshot.sightings);
                source.snapshot = std::move(full);
                loaded = source.settled = true;
              });
  if (loaded) latest_.clear();
  return loaded;
}

// These parts refer to nothing in the state, so they fit it even if the dump has changed since.
void Evidence::load_part(const Report& report, bool with_stacks) {
  std::unordered_set<const Snapshot*> wanted(report.ranks.size());
  for (const RankInfo& rank : report.ranks) wanted.insert(rank.snapshot);
  read_detail([&](const Snapshot& snapshot) { return wanted.contains(&snapshot); },
              [&](Source& source, const Snapshot& full) {
                if (!source.snapshot.detail) source.snapshot.detail = std::make_shared<Detail>();
                Detail& detail = *source.snapshot.detail;
                detail.settings = std::move(full.detail->settings);
                if (!with_stacks) return;
                detail.modules = std::move(full.detail->modules);
                detail.threads = std::move(full.detail->threads);
              });
}

// Only reading a dump shows whether it has detail, so each round tries the newest that is left of a process.
void Evidence::visit_detail(const Report& report, const std::function<void(const Snapshot&)>& visit) {
  std::unordered_map<uint64_t, std::vector<const Source*>> untried;  // by instance, oldest first
  for (const RankInfo& rank : report.ranks) untried[rank.snapshot->instance];
  for (const Source& source : sources_) {
    const auto process = untried.find(source.snapshot.instance);
    if (process != untried.end() && (!source.settled || source.snapshot.detail))
      process->second.push_back(&source);
  }
  for (auto& [instance, sources] : untried)
    std::ranges::stable_sort(sources, {}, [](const Source* source) { return source->snapshot.pulse; });
  while (!untried.empty()) {
    std::unordered_set<const Snapshot*> wanted;
    for (auto& [instance, sources] : untried) {
      if (sources.empty()) continue;
      const Source& newest = *sources.back();
      sources.pop_back();
      if (newest.settled) {
        visit(newest.snapshot);
        sources.clear();
      } else {
        wanted.insert(&newest.snapshot);
      }
    }
    read_detail([&](const Snapshot& snapshot) { return wanted.contains(&snapshot); },
                [&](Source& /*source*/, const Snapshot& full) {
                  visit(full);
                  untried[full.instance].clear();
                });
    std::erase_if(untried, [](const auto& process) { return process.second.empty(); });
  }
}

const Snapshot& Evidence::latest(const Snapshot& snapshot) {
  if (latest_.empty()) {
    latest_.reserve(sources_.size());
    for (const Source& source : sources_) {
      const Snapshot*& newest = latest_[source.snapshot.instance];
      if (newest == nullptr || source.snapshot.pulse > newest->pulse) newest = &source.snapshot;
    }
  }
  return *latest_.at(snapshot.instance);
}

}  // namespace hangtrace::cli
