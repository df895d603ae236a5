// The process that speaks for its node: it publishes one dump for all, reads the notice, and relays it.
#pragma once

#include <functional>
#include <set>

#include "dump/protocol/notice.h"
#include "dump/protocol/sight.h"
#include "dump/protocol/step.h"

namespace hangtrace {

class Spokesman {
 public:
  Spokesman(const Periods& periods, Sight& sight) : periods_(periods), sight_(sight) {}

  void take_results(const Input& in);
  // `sightings` gives the reporter's, if this process is that.
  void speak(const Input& in, const std::function<std::vector<Sighting>()>& sightings, Output& out);
  // A dump of the whole node, whether this process is its spokesman or not.
  [[nodiscard]] Publish describe_node(const Input& in, std::vector<Sighting> sightings) const;
  // Asks for the last dump of each dead neighbour that this process has not written yet.
  void salvage(const Input& in, Errands& errands);
  // This process has written a notice itself.
  void hear_own(const Notice& notice, Time now);
  [[nodiscard]] Relay relay(const Input& in) const;

  [[nodiscard]] bool arrives() const noexcept { return arrives_.value_or(false); }
  [[nodiscard]] const std::optional<Notice>& notice() const noexcept { return notice_; }
  // Since when no reporter has been seen at work.
  [[nodiscard]] Time quiet_since() const noexcept { return std::max(quiet_since_, sight_.blinded()); }
  // When this process should begin to survey the job, unless the notice changes first.
  [[nodiscard]] Time turn(const Input& in) const;

 private:
  void read_notice(const Input& in);
  [[nodiscard]] bool is_author_next_door_and_ended(const Input& in) const;
  [[nodiscard]] uint32_t wanted_round(const Input& in) const;
  [[nodiscard]] std::optional<std::vector<uint64_t>> ready_to_upload(const Input& in, Output& out);
  [[nodiscard]] bool has_stacks_to_hand_in(const Input& in, Output& out);
  void note_news(const Input& in);
  // The time of an extra visit to the exchange.
  [[nodiscard]] Time soon(const Input& in) const;

  const Periods& periods_;
  Sight& sight_;

  Time next_tick_ = kLongAgo;
  Time next_beat_ = kLongAgo;
  Time visited_ = kLongAgo;
  Time extra_visit_ = kNever;
  Time overdue_at_ = kNever;
  uint64_t news_ = 0;
  bool hurried_ = false;
  uint64_t beats_ = 0;
  std::optional<bool> arrives_;  // the last heartbeat did
  Time published_ = kLongAgo;
  Time arrived_ = kLongAgo;
  std::set<uint64_t> salvaged_;

  uint64_t anchor_ = 0;
  std::optional<Notice> notice_;
  bool trusted_ = false;
  Time notice_read_ = kLongAgo;
  Time notice_changed_ = kLongAgo;
  Time quiet_since_ = kLongAgo;
  uint32_t round_heard_ = 0;

  // A round, and the neighbours whose dumps are in the upload for it.
  using Upload = std::pair<uint32_t, std::vector<uint64_t>>;
  Upload uploading_;
  Upload uploaded_;
  std::pair<uint32_t, Time> round_began_;
  Time upload_failed_ = kLongAgo;

  // Stacks from outside a round.
  uint64_t kept_uploaded_ = 0;  // as the node's processes count them
  Time kept_since_ = kNever;
  bool has_stacks_file_ = false;
  uint64_t asked_ = 0;
  Time asked_at_ = kLongAgo;
  Time next_ask_poll_ = kLongAgo;
};

bool is_on_this_node(const Input& in, uint64_t instance);
// When the latest of the neighbours died.
Time last_death(const Input& in);

}  // namespace hangtrace
