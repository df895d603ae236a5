// What the reporter tells the job. It is all that the other nodes read, however large the job is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

// The lowest that is able speaks for its node, and the lowest of those reports.
struct Seniority {
  int32_t launcher_rank = -1;
  int32_t place = 0;  // in its anchor
  uint64_t instance = 0;

  friend auto operator<=>(const Seniority&, const Seniority&) = default;
};

// Carried in the notice so that a new reporter goes on where the last one stopped.
struct Episode {
  uint32_t round = 0;       // of the latest request for dumps
  bool collecting = false;  // every rank should save its dump for that round now
  bool open = false;        // a report has been printed, and the job has not recovered
  bool also_stuck = false;  // a mismatch was reported together with a later hang
  uint32_t reports = 0;     // so far in the job, recoveries included
  Verdict verdict = Verdict::Healthy;
  std::vector<GlobalRank> culprits;  // the first of them
  std::vector<uint64_t> blamed;      // the instances of fewer still, which take a GPU core
  uint64_t said = 0;                 // a hash of what was reported
  uint64_t blame = 0;                // and of what the heartbeats alone showed then
  uint64_t site = 0;
  std::vector<uint64_t> routine;  // the call sites and culprits of waits that have recovered
};

// Processes go by their instances.
struct Notice {
  Seniority author;
  uint64_t serial = 0;
  Duration written{};  // on its author's clock
  bool resigned = false;
  uint64_t deputy = 0;      // reports next, and so listens for alarms too
  uint64_t alarm = 0;       // names the note that tells them of a death
  bool half_blind = false;  // it hears half of the job at most, as when nodes do not share the folder
  bool aborting = false;
  bool abort_certain = false;  // no rank's own progress speaks against it
  Duration abort_in{};  // all ranks end together, or the last would fail on the errors that the first cause
  Episode episode;
};

std::string encode(const Notice& notice);
std::optional<Notice> decode_notice(std::string_view bytes);

}  // namespace hangtrace
