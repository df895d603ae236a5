// A place that keeps dumps: some files, a store, or this machine's live files.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "dump/format/codec.h"

namespace hangtrace::inspector {

struct Reader;

struct Reading {
  std::vector<Snapshot> snapshots;
  std::string problem;               // what could not be read, for a user; empty if a dump has merely gone
  bool live = false;                 // it is from a live file
  bool complete = false;             // reading it again would add nothing
  bool lost_a_wait = false;          // part of the problem is a wait that is now not known
  const Reader* together = nullptr;  // the file is left to this reader, with the others of its kind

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
