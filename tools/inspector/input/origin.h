// A place that keeps dumps: some files, a store, or this machine's live files.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "dump/format/codec.h"
#include "tools/inspector/printed/scanner.h"

namespace hangtrace::inspector {

// What other tools have left. One rank's means little without its peers', so it is judged together.
struct Foreign {
  struct Trace {
    std::string path;
    std::optional<std::string> bytes;  // if they cannot be read from there
  };
  std::vector<Trace> traces;                                   // Flight Recorder's
  std::vector<std::pair<std::string, printed::Extract>> logs;  // by path

  void add(Foreign more) {
    std::ranges::move(more.traces, std::back_inserter(traces));
    std::ranges::move(more.logs, std::back_inserter(logs));
  }
};

struct Reading {
  std::vector<Snapshot> snapshots;
  std::string problem;       // what could not be read, for a user; empty if a dump has merely gone
  bool live = false;         // it is from a live file
  bool complete = false;     // reading it again would add nothing
  bool lost_a_wait = false;  // part of the problem is a wait that is now not known
  Foreign foreign;
  std::vector<std::string> skipped;  // "PATH: why" for the files inside it

  static Reading of(Snapshot snapshot, bool live = false) {
    Reading reading{.live = live};
    reading.snapshots.push_back(std::move(snapshot));
    return reading;
  }
};

// Its dumps are numbered from 0, and the numbers do not change.
class Origin {
 public:
  using Take = std::function<void(size_t dump, Reading)>;

  virtual ~Origin() = default;

  [[nodiscard]] virtual size_t size() const = 0;
  [[nodiscard]] virtual std::string name(size_t dump) const = 0;
  // Calls `take` on this thread, at most once for each dump. All of a job's may be asked for at once, so it
  // holds only some at a time. It throws if the place as a whole cannot be read.
  virtual void read(std::span<const size_t> dumps, Want want, const Take& take) = 0;
};

}  // namespace hangtrace::inspector
