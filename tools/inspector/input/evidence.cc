#include "tools/inspector/input/evidence.h"

#include <algorithm>
#include <filesystem>
#include <future>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "dump/analysis/analyze.h"
#include "dump/analysis/grouping.h"
#include "dump/analysis/outdated.h"
#include "dump/format/borrow.h"
#include "dump/format/periods.h"
#include "dump/store/address.h"
#include "tools/inspector/input/file_origin.h"
#include "tools/inspector/input/foreign.h"
#include "tools/inspector/input/store_origin.h"
#include "tools/inspector/terminal/progress.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {
namespace {

// With both policies, the task is run on this thread if no other can be started.
void side_by_side(const Task& one, const Task& other) {
  std::future<void> first = std::async(std::launch::async | std::launch::deferred, one);
  other();
  first.get();
}

}  // namespace

Evidence::Evidence(std::span<const std::string> paths, Premise premise) : timeout_(premise.timeout) {
  occasion_.answered = std::move(premise.answered);
  for (const std::string& path : paths)
    add(store::is_url(path) ? find_in_store(path) : find_files(path, skipped_));
  finish_reading(paths.size() == 1 ? paths[0] : "the paths given");
}

Evidence::Evidence(std::unique_ptr<Origin> origin) {
  add(std::move(origin));
  finish_reading("the input");
}

void Evidence::add(std::unique_ptr<Origin> origin) {
  Origin& from = *origins_.emplace_back(std::move(origin));
  std::vector<size_t> all(from.size());
  std::iota(all.begin(), all.end(), 0);
  Progress progress("reading dumps", all.size());
  from.read(all, Want::State, [&](size_t dump, Reading reading) {
    progress.advance();
    if (!reading.problem.empty()) skipped_.push_back(from.name(dump) + ": " + reading.problem);
    std::ranges::move(reading.skipped, std::back_inserter(skipped_));
    foreign_.add(std::move(reading.foreign));
    lost_a_wait_ = lost_a_wait_ || reading.lost_a_wait;
    for (Snapshot& snapshot : reading.snapshots) {
      retime(snapshot);
      if (!reading.complete) pool_.take_from(snapshot);
      held_.push_back({std::move(snapshot), &from, dump, reading.live, reading.complete});
    }
  });
}

// A silence that was long by the job's timeout may not be by another.
void Evidence::retime(Snapshot& snapshot) {
  if (!timeout_ || !snapshot.knows().ages) return;
  occasion_.own_timeout = std::exchange(snapshot.timeout, *timeout_);
  std::erase_if(snapshot.sightings, [&](const Sighting& seen) {
    return !seen.gone && !seen.outdated && seen.since <= stale_after(*timeout_);
  });
}

void Evidence::find_lenders() {
  std::unordered_map<uint64_t, const Held*> lenders;  // by instance
  for (const Held& held : held_) {
    if (held.snapshot.round != 0 || (!held.snapshot.kept && held.snapshot.activity == Activity::Unknown))
      continue;
    const Held*& newest = lenders[held.snapshot.instance];
    if (newest == nullptr || held.snapshot.pulse > newest->snapshot.pulse) newest = &held;
  }
  if (lenders.empty()) return;
  for (Held& held : held_) {
    const auto found = lenders.find(held.snapshot.instance);
    if (found == lenders.end() || found->second == &held || held.snapshot.activity != Activity::Unknown ||
        held.snapshot.round != 0 || !stands_as_before(held.snapshot, found->second->snapshot))
      continue;
    held.lender = found->second;
    borrow_detail(held.snapshot, held.lender->snapshot);
  }
}

void Evidence::finish_reading(const std::string& where) {
  // A job that has both would be counted twice, and hangtrace's own evidence says more.
  Foreign foreign = std::exchange(foreign_, {});
  if (!held_.empty()) {
    for (const Foreign::Trace& trace : foreign.traces)
      skipped_.push_back(trace.path +
                         ": not a hangtrace dump; Flight Recorder dumps are read only where there is none");
    if (!foreign.logs.empty())
      skipped_.push_back(
          foreign.logs.front().first +
          ": the verdict rests on hangtrace's own evidence, and not on what other tools printed");
  } else if (std::unique_ptr<Origin> origin = read_foreign(std::move(foreign), skipped_)) {
    add(std::move(origin));
  }
  if (held_.empty()) {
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
  std::vector<Snapshot*> live;
  std::vector<Snapshot*> all;
  for (Held& held : held_) (held.live ? live : all).push_back(&held.snapshot);
  share_sightings(live, all);
  find_lenders();
  all.insert(all.end(), live.begin(), live.end());
  const std::vector<const Snapshot*> outdated = forget_outdated(all);
  for (Held& held : held_)
    held.complete = held.complete || std::ranges::binary_search(outdated, &held.snapshot);
}

std::vector<const Snapshot*> Evidence::snapshots() const {
  std::vector<const Snapshot*> all;
  all.reserve(held_.size());
  for (const Held& held : held_) all.push_back(&held.snapshot);
  return all;
}

std::vector<Report> Evidence::judge() const {
  std::vector<Report> reports = analyze(snapshots(), pool_, side_by_side, occasion_);
  if (reports.empty()) throw Refusal("no process in these dumps had created a communicator");
  for (Report& report : reports) {
    if (lost_a_wait_) doubt_health(report);
    doubt_old_heartbeats(report, occasion_);
  }
  return reports;
}

void Evidence::read_detail(const std::function<bool(const Snapshot&)>& picks,
                           const std::function<void(Held&, Snapshot)>& take) {
  std::unordered_map<const Origin*, std::vector<Held*>> by_origin;
  for (Held& held : held_) {
    if (!held.complete && picks(held.snapshot)) by_origin[held.origin].push_back(&held);
  }
  for (const std::unique_ptr<Origin>& origin : origins_) {
    std::vector<size_t> dumps;
    std::unordered_map<size_t, std::vector<Held*>> picked;
    for (Held* held : by_origin[origin.get()]) {
      if (picked[held->dump].empty()) dumps.push_back(held->dump);
      picked[held->dump].push_back(held);
    }
    if (dumps.empty()) continue;
    Progress progress("reading histories and stacks", dumps.size());
    origin->read(dumps, Want::Detail, [&](size_t dump, Reading reading) {
      progress.advance();
      if (!reading.problem.empty())
        skipped_.push_back(origin->name(dump) + ": its history and stacks: " + reading.problem);
      for (Held* held : picked.at(dump)) {
        const auto full = std::ranges::find(reading.snapshots, held->snapshot.instance, &Snapshot::instance);
        if (full != reading.snapshots.end() && full->detail) {
          retime(*full);
          take(*held, std::move(*full));
        }
        if (!reading.problem.empty()) held->complete = true;
      }
    });
  }
}

Evidence::Loaded Evidence::load_detail(std::span<const Snapshot* const> snapshots) {
  std::unordered_set<uint64_t> instances;
  for (const Snapshot* snapshot : snapshots) instances.insert(snapshot->instance);
  Loaded loaded = Loaded::Nothing;
  read_detail([&](const Snapshot& snapshot) { return instances.contains(snapshot.instance); },
              [&](Held& held, Snapshot full) {
                if (held.live) full.sightings = std::move(held.snapshot.sightings);
                const bool moved = held.live || full.pulse != held.snapshot.pulse;
                loaded = std::max(loaded, moved ? Loaded::NewState : Loaded::Detail);
                held.snapshot = std::move(full);
                held.complete = true;
              });
  if (loaded == Loaded::Nothing) return loaded;
  latest_.clear();
  std::unordered_map<uint64_t, std::vector<Snapshot*>> copies;  // by instance
  for (Held& held : held_) {
    if (held.snapshot.round == 0 && held.snapshot.source == Source::Library &&
        instances.contains(held.snapshot.instance))
      copies[held.snapshot.instance].push_back(&held.snapshot);
  }
  for (auto& [instance, own] : copies) {
    std::ranges::sort(own, [](const Snapshot* one, const Snapshot* other) { return is_newer(*one, *other); });
    for (const Snapshot* older : own | std::views::drop(1)) {
      if (older->detail) borrow_detail(*own.front(), *older);
    }
  }
  return loaded;
}

// These parts refer to nothing in the state, so they fit it even if the dump has changed since.
void Evidence::load_part(const Report& report, bool with_stacks) {
  std::unordered_set<const Snapshot*> wanted(report.ranks.size());
  for (const RankInfo& rank : report.ranks) wanted.insert(rank.snapshot);
  std::unordered_map<const Snapshot*, Snapshot*> takers;  // by the copy to read
  for (Held& held : held_) {
    if (wanted.contains(&held.snapshot) && !held.complete)
      takers[held.lender != nullptr ? &held.lender->snapshot : &held.snapshot] = &held.snapshot;
  }
  read_detail([&](const Snapshot& snapshot) { return takers.contains(&snapshot); },
              [&](Held& held, const Snapshot& full) {
                Snapshot& taker = *takers.at(&held.snapshot);
                if (!taker.detail) taker.detail = std::make_shared<Detail>();
                Detail& detail = *taker.detail;
                detail.settings = std::move(full.detail->settings);
                if (!with_stacks) return;
                detail.modules = std::move(full.detail->modules);
                detail.threads = std::move(full.detail->threads);
              });
}

// Only reading a dump shows whether it has detail, so each round tries the newest that is left of a process.
void Evidence::visit_detail(const Report& report, const std::function<void(const Snapshot&)>& visit) {
  std::unordered_map<uint64_t, std::vector<const Held*>> untried;  // by instance, oldest first
  for (const RankInfo& rank : report.ranks) untried[rank.snapshot->instance];
  for (const Held& held : held_) {
    const auto process = untried.find(held.snapshot.instance);
    if (process != untried.end() && (!held.complete || held.snapshot.detail))
      process->second.push_back(&held);
  }
  for (auto& [instance, copies] : untried)
    std::ranges::stable_sort(copies, {}, [](const Held* held) { return held->snapshot.pulse; });
  while (!untried.empty()) {
    std::unordered_set<const Snapshot*> wanted;
    for (auto& [instance, copies] : untried) {
      if (copies.empty()) continue;
      const Held& newest = *copies.back();
      copies.pop_back();
      if (newest.complete) {
        visit(newest.snapshot);
        copies.clear();
      } else {
        wanted.insert(&newest.snapshot);
      }
    }
    read_detail([&](const Snapshot& snapshot) { return wanted.contains(&snapshot); },
                [&](Held& /*held*/, const Snapshot& full) {
                  visit(full);
                  untried[full.instance].clear();
                });
    std::erase_if(untried, [](const auto& process) { return process.second.empty(); });
  }
}

std::set<std::string> Evidence::folders_of(const Report& report) const {
  std::unordered_set<uint64_t> instances;
  for (const RankInfo& rank : report.ranks) instances.insert(rank.snapshot->instance);
  std::set<std::string> folders;
  for (const Held& held : held_) {
    if (!held.live && instances.contains(held.snapshot.instance))
      folders.insert(std::filesystem::path(held.origin->name(held.dump)).parent_path());
  }
  return folders;
}

const Snapshot& Evidence::latest(const Snapshot& snapshot) {
  if (latest_.empty()) {
    latest_.reserve(held_.size());
    for (const Held& held : held_) {
      const Snapshot*& newest = latest_[held.snapshot.instance];
      if (newest == nullptr || is_newer(held.snapshot, *newest)) newest = &held.snapshot;
    }
  }
  return *latest_.at(snapshot.instance);
}

}  // namespace hangtrace::inspector
