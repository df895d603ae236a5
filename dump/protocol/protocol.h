// One process's part in watching its job. docs/architecture.md describes the protocol.
// All of this folder is pure: it reads no clock and no file, and equal inputs give equal outputs.
#pragma once

#include "dump/protocol/reporter.h"
#include "dump/protocol/spokesman.h"

namespace hangtrace {

class Protocol {
 public:
  Protocol(Duration timeout, bool exchange_may_lag) : periods_{timeout}, sight_(exchange_may_lag) {}
  Protocol(const Protocol&) = delete;
  Protocol& operator=(const Protocol&) = delete;

  // It uses up `in.results`. A step may come at any time, and must come by the last one's `wake`, or as soon
  // as its errands are done.
  Output step(Input& in);

 private:
  enum class Exit : uint8_t { NotYet, Waiting, Publishing, Surveying, Done };

  void note_delays(const Input& in);
  [[nodiscard]] bool should_speak(const Input& in, Output& out) const;
  void keep_office(const Input& in, Output& out);
  void step_down(const Input& in, Output& out);
  void raise_alarm(const Input& in, Output& out);
  void keep_dump(const Input& in, const Relay& relay, Output& out);
  void withdraw_from_old_home(const Input& in, Output& out);
  void work(Input& in, Output& out);
  void leave(Input& in, Output& out);
  [[nodiscard]] Publish own_dump(const Input& in, std::vector<Sighting> sightings) const;
  [[nodiscard]] std::vector<Sighting> remote_sightings(Time now) const;

  Periods periods_;
  Sight sight_;
  Spokesman spokesman_{periods_, sight_};
  std::optional<Reporter> reporter_;  // while this process surveys the job

  bool speaks_ = false;
  bool withdrawn_ = true;  // it has no heartbeat of its own in the exchange
  std::string dump_name_;
  Time joined_ = kNever;
  uint64_t news_ = 0;
  Relay relayed_;
  std::set<uint64_t> alarmed_;

  // Only the reporter and its deputy listen for alarms.
  Time next_alarm_poll_ = kLongAgo;
  std::string last_alarm_;
  Time alarmed_at_ = kLongAgo;

  std::optional<uint64_t> flushed_call_;
  std::optional<uint64_t> saved_call_;  // its last when it took its stacks
  uint64_t standstills_ = 0;
  Time last_death_ = kLongAgo;
  uint32_t saving_ = 0;

  // Of the last step.
  Time expected_ = kNever;
  size_t calls_ = 0;  // to the exchange, roughly

  Exit exit_ = Exit::NotYet;
  Time exit_at_{};
};

}  // namespace hangtrace
