// A place that keeps dumps: some files, a store, or this machine's live files.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "dump/format/codec.h"

namespace hangtrace::cli {

struct Reading {
  std::optional<Snapshot> snapshot;
  std::string problem;        // why there is none, for a user; empty if the dump has merely gone
  bool live = false;          // it is from a live file
  bool may_be_a_log = false;  // it is a file of some other kind, and its name is its path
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

}  // namespace hangtrace::cli
