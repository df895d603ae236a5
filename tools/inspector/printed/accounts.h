// What printed output says of one rank, and the snapshot that the analysis takes for it.
#pragma once

#include <optional>

#include "dump/format/snapshot.h"

namespace hangtrace::printed {

// In one communicator.
struct Standing {
  uint64_t id = 0;
  std::string name;
  int32_t size = 0;
  int32_t place = 0;
  bool counted = false;  // its positions compare with the other members'
  uint64_t issued = 0;
  uint64_t finished = 0;
  std::optional<Operation> wait;
  uint64_t look = 0;  // equal for waits that fit each other; 0 if that is not known
  uint8_t error = 0;
  std::shared_ptr<const Stack> site;
};

struct Account {
  enum class Fate : uint8_t { Alive, Dead, Silent };

  int32_t rank = -1;
  std::string host;
  uint32_t pid = 0;
  int32_t device = -1;
  Fate fate = Fate::Alive;
  uint32_t signal = 0;
  bool may_wait_unseen = false;
  std::vector<Standing> standings;
};

// `job` has what they share: the source, the version, the time, and whether it has ended. Its instance
// differs from job to job, and is mixed into all ids but their first four digits.
std::vector<Snapshot> to_snapshots(const std::vector<Account>& accounts, const Snapshot& job);

}  // namespace hangtrace::printed
