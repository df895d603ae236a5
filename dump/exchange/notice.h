// What the reporter tells the job. It is all that the other ranks read, however large the job is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

struct ProcessId {
  uint64_t instance = 0;
  uint32_t pid = 0;
};

// Carried in the notice so that a new reporter goes on where the last one stopped.
struct Episode {
  uint32_t round = 0;       // of the latest request for dumps
  bool collecting = false;  // every rank should save its dump for that round now
  bool open = false;        // a report has been printed, and the job has not recovered
  bool also_stuck = false;  // a mismatch was reported together with a later hang
  Verdict verdict = Verdict::Healthy;
  uint64_t blame = 0;  // a hash of what was reported
  uint64_t site = 0;
  std::vector<uint64_t> routine;  // the call sites and culprits of waits that have recovered
};

struct Notice {
  ProcessId author;
  uint64_t serial = 0;  // changes with every heartbeat
  bool resigned = false;
  bool half_blind = false;  // it hears half of the job at most, as when nodes do not share the folder
  bool aborting = false;
  Duration abort_in{};  // all ranks end together, or the last would fail on the errors that the first cause
  Episode episode;
  std::vector<ProcessId> silent;  // whoever shares a machine with one should look for it
};

std::string encode(const Notice& notice);
std::optional<Notice> decode_notice(std::string_view bytes);

// Every process listens under the id of its anchor.
std::string notice_name(uint64_t anchor);

}  // namespace hangtrace
