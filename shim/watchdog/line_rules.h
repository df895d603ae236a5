// When a process prints a line about itself. A reader takes a process's last line to be true, so a line that
// has stopped being true is always followed by another.
#pragma once

#include <optional>

#include "dump/format/snapshot.h"
#include "dump/protocol/contact.h"

namespace hangtrace {

enum class Statement : uint8_t {
  Nothing,
  Stuck,
  StuckAndBusy,  // it waits in one operation, and makes other calls meanwhile
  Idle,
  Resumed,
};

// Reads no clock: the time is the snapshot's.
class LineRules {
 public:
  explicit LineRules(Duration timeout) : timeout_(timeout), idle_patience_(timeout) {}

  // What to print now. The rules take it as printed.
  Statement look(const Snapshot& own, Contact contact);
  // As of the last look.
  [[nodiscard]] Duration still_for() const noexcept { return looked_ - moved_; }
  [[nodiscard]] Duration rest() const noexcept { return rest_; }
  [[nodiscard]] bool has_spoken() const noexcept { return standing_.has_value(); }

 private:
  struct Line {
    Statement statement;
    uint64_t wait;       // the longest, if it was stuck
    uint64_t positions;  // of the whole process
    size_t overdue;      // operations that its GPU had been in for the timeout
  };

  void note_movement(const Snapshot& own);
  [[nodiscard]] bool holds(const Line& line, const Snapshot& own) const;

  Duration timeout_;
  Duration idle_patience_;
  Duration looked_{};
  Duration moved_{};
  Duration last_long_rest_{};  // when it was last seen to have been still for the timeout
  Duration rest_{};
  uint64_t positions_ = 0;
  std::optional<Line> standing_;
};

}  // namespace hangtrace
