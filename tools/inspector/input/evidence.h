// The snapshots that the inspector's verbs work from. It reads the state of every dump at once, and the
// bulky detail only of those that are asked for.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>

#include "dump/analysis/checkpoint_pool.h"
#include "dump/analysis/occasion.h"
#include "dump/analysis/report.h"
#include "tools/inspector/input/origin.h"

namespace hangtrace::inspector {

// What the user, or the verb, adds to the dumps.
struct Premise {
  std::optional<Duration> timeout;                       // in place of the job's
  std::optional<std::unordered_set<uint64_t>> answered;  // as in an Occasion
};

// For one thread. Reading blocks for as long as the file systems and the store do.
class Evidence {
 public:
  // Reads the dumps and logs that the paths name, and the live files that their processes have on this
  // machine. Throws Refusal if a path does not exist or nothing can be read.
  explicit Evidence(std::span<const std::string> paths, Premise premise = {});
  explicit Evidence(std::unique_ptr<Origin> origin);

  // One report per job, oldest first, from what is loaded. Throws Refusal if there is no job. Until its
  // detail is loaded, a snapshot may have only the last checkpoint of each channel.
  [[nodiscard]] std::vector<Report> judge() const;

  // Loads the whole detail of every snapshot of these snapshots' processes. A running process has moved on
  // by then, and earlier reports are void.
  enum class Loaded : uint8_t { Nothing, Detail, NewState };
  Loaded load_detail(std::span<const Snapshot* const> snapshots);
  // These load a small part of the detail of all of a report's ranks, and leave reports valid.
  void load_settings(const Report& report) { load_part(report, false); }
  void load_stacks(const Report& report) { load_part(report, true); }
  // Passes on the newest snapshot with detail of each of a report's processes, and holds only a few at a
  // time. Reports stay valid.
  void visit_detail(const Report& report, const std::function<void(const Snapshot&)>& visit);

  // A report may rest on the dumps that were saved for it, and this is the same process's newest snapshot.
  const Snapshot& latest(const Snapshot& snapshot);
  // The folders that hold the dumps of a report's processes.
  [[nodiscard]] std::set<std::string> folders_of(const Report& report) const;
  // "PATH: why" for each input that could not be read.
  [[nodiscard]] const std::vector<std::string>& skipped() const noexcept { return skipped_; }

 private:
  struct Held {
    Snapshot snapshot;
    Origin* origin = nullptr;
    size_t dump = 0;
    bool live = false;
    bool complete = false;         // reading it again would add nothing
    const Held* lender = nullptr;  // an older copy, whose stacks still hold
  };

  void add(std::unique_ptr<Origin> origin);

  void finish_reading(const std::string& where);
  void retime(Snapshot& snapshot);
  void find_lenders();

  [[nodiscard]] std::vector<const Snapshot*> snapshots() const;
  // Reads the picked copies again, and passes on those that have some.
  void read_detail(const std::function<bool(const Snapshot&)>& picks,
                   const std::function<void(Held&, Snapshot)>& take);
  void load_part(const Report& report, bool with_stacks);

  std::vector<std::unique_ptr<Origin>> origins_;
  std::deque<Held> held_;
  CheckpointPool pool_;
  std::unordered_map<uint64_t, const Snapshot*> latest_;  // by instance; filled on first use
  std::vector<std::string> skipped_;
  Foreign foreign_;
  bool lost_a_wait_ = false;
  std::optional<Duration> timeout_;
  Occasion occasion_{std::chrono::system_clock::now().time_since_epoch()};  // reading may take long
};

}  // namespace hangtrace::inspector
