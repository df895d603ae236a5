// The other processes of this job on this machine, as their live files show them.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "dump/live/file.h"
#include "dump/protocol/step.h"

namespace hangtrace {

// A neighbour is linked to this process by communicators, directly or through other neighbours, and has the
// same clock and exchange. It stays one for good, also once it has ended or its file has been removed, unless
// it was found while any of them was still known by its launcher's job. Only `watch` and `stop_watching` may
// be called from another thread, and only `watch` blocks.
class Neighbours {
 public:
  explicit Neighbours(live::View own) : own_(own) {}

  // Looks for new ones, and rings them.
  void search(const std::vector<Membership>& own);
  // Sets `self`, `neighbours` and `relay`.
  void describe(Input& in);
  [[nodiscard]] const live::File& file(uint64_t instance) const { return known_.at(instance)->file; }
  [[nodiscard]] size_t size() const noexcept { return known_.size(); }

  // To this process too.
  void deliver(const Relay& relay) const;
  void ring() const;

  // Each process waits for the end of the next, so that each death has a witness. It may return early.
  enum class Watch : uint8_t { Nobody, Running, Ended };
  Watch watch();
  [[nodiscard]] bool needs_watching() const;
  void stop_watching();

 private:
  struct Known {
    live::File file;
    live::Mailbox& mailbox;
    std::pair<bool, bool> starting;  // this process and that, when it was found
    bool provisional;                // the launcher's job may be all that links it
    bool witnessed = false;
  };
  // A live file that is not linked to this job, so far.
  struct Stranger {
    std::optional<live::File> file;  // while its process runs
    std::vector<uint64_t> communicators;
    bool starting = false;
    bool listed = false;
  };

  void note_strangers(const Descriptor& folder);
  void forget_launch_mates();
  void note_deaths();
  [[nodiscard]] std::shared_ptr<Known> next_in_the_ring() const;

  live::View own_;
  std::map<std::string, Stranger> strangers_;  // by name
  mutable std::mutex mutex_;                   // for changes to the rest
  std::map<uint64_t, std::shared_ptr<Known>> known_;
  std::shared_ptr<Known> watched_;
  bool stopped_ = false;
};

// What a spokesman last told the process. Safe from any thread.
Relay read_relay(const live::Mailbox& mailbox) noexcept;

}  // namespace hangtrace
