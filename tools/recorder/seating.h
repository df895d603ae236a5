// The ranks of one job, and their places in its process groups.
#pragma once

#include <map>

#include "tools/recorder/work.h"

namespace hangtrace::recorder {

struct RankTrace {
  int32_t rank = 0;
  Trace trace;
};

struct Rank;
struct Communicator;

// One rank's side of a channel.
struct Lane {
  std::vector<Work*> works;  // ascending by position
  uint64_t issued = 0;
  std::vector<Checkpoint> checkpoints;
};

struct Seat {
  Rank* rank = nullptr;
  Communicator* communicator = nullptr;
  int32_t place = 0;
  GroupWork work;
  std::map<std::pair<Flow, int32_t>, Lane> lanes;  // by flow and peer
};

struct Rank {
  int32_t number = 0;
  Trace trace;  // without its entries
  RankWork work;
  std::vector<Seat*> seats;
  bool outdated = false;  // its peers have finished what it has not called, so its dump is older than theirs
};

struct Communicator {
  std::string name;
  uint64_t key = 0;  // tells groups of one name apart
  int32_t size = 0;
  std::map<int32_t, Seat> seats;  // by place, of the ranks that have a dump
};

class Seating {
 public:
  // No two have the same rank.
  explicit Seating(std::vector<RankTrace> traces);
  Seating(const Seating&) = delete;
  Seating& operator=(const Seating&) = delete;

  std::map<int32_t, Rank> ranks;
  std::map<uint64_t, Communicator> communicators;  // by key
  int32_t size = 0;

 private:
  Communicator& add(const Group& group, const Shared<std::vector<int32_t>>& members);
};

}  // namespace hangtrace::recorder
