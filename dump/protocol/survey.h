// One pass over a job's dumps. It reads them in short batches, so that a slow exchange keeps the process from
// none of its other duties.
#pragma once

#include <deque>

#include "dump/protocol/roster.h"

namespace hangtrace {

class Survey {
 public:
  enum class Kind : uint8_t {
    Heartbeats,
    Everything,  // also the dumps that are not expected to have changed
    Saved,
    Details,
  };

  Survey(const Periods& periods, Roster& roster) : periods_(periods), roster_(roster) {}

  // These replace a pass that is under way.
  void begin(Kind kind, Time now, uint32_t round = 0);
  void begin_details(std::vector<std::string> names, Time now);
  // Before any other, also between passes.
  void read_first(std::string name) { urgent_ = std::move(name); }

  // Returns whether they complete the pass.
  bool take_results(Input& in);
  void ask(const Input& in, Errands& errands);

  [[nodiscard]] bool is_under_way() const noexcept { return stage_ != Stage::Idle; }
  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] Time began() const noexcept { return began_; }

 private:
  enum class Stage : uint8_t { Idle, Search, Searching, Reading };

  const Periods& periods_;
  Roster& roster_;
  Stage stage_ = Stage::Idle;
  Kind kind_ = Kind::Heartbeats;
  uint32_t round_ = 0;
  Time began_ = kLongAgo;
  size_t known_ = 0;  // processes, at the last search
  std::set<std::string> read_;
  std::deque<std::string> queue_;
  std::string urgent_;

  std::vector<std::string> asked_;
  Want want_ = Want::State;
  Time asked_at_{};
  size_t batch_ = 1;
};

}  // namespace hangtrace
