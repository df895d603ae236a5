// The ranks of one job, and their places in its process groups.
#pragma once

#include <map>

#include "tools/inspector/flight_recorder/work.h"

namespace hangtrace::flight_recorder {

struct RankTrace {
  int32_t rank = 0;
  Trace trace;
};

struct Rank;
struct Communicator;

// One rank's side of a channel.
struct ChannelWork {
  std::vector<Work*> works;  // ascending by position
  uint64_t issued = 0;
  std::vector<Checkpoint> checkpoints;
};

struct Member {
  Rank* rank = nullptr;
  Communicator* communicator = nullptr;
  int32_t place = 0;
  GroupWork work;
  std::map<std::pair<Flow, int32_t>, ChannelWork> channels;  // by flow and peer
};

struct Rank {
  int32_t number = 0;
  Trace trace;  // without its entries
  RankWork work;
  std::vector<Member*> members;
  bool outdated = false;  // its peers have finished what it has not called, so its dump is older than theirs
};

struct Communicator {
  std::string name;
  uint64_t key = 0;  // tells groups of one name apart
  int32_t size = 0;
  std::string description;
  std::map<int32_t, Member> members;  // by place, of the ranks that have a dump
};

class Groups {
 public:
  // No two have the same rank.
  explicit Groups(std::vector<RankTrace> traces);
  Groups(const Groups&) = delete;
  Groups& operator=(const Groups&) = delete;

  std::map<int32_t, Rank> ranks;
  std::map<uint64_t, Communicator> communicators;  // by key
  int32_t size = 0;

 private:
  Communicator& add(const Group& group, const Shared<std::vector<int32_t>>& listed);
};

}  // namespace hangtrace::flight_recorder
