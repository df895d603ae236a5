// Looks at one thread at a time, cheaply enough to do so again and again.
#pragma once

#include <unordered_map>

#include "shim/stacks/backtraces.h"

namespace hangtrace {

// It keeps the process's images and their names for as long as they explain what it sees. For one thread.
class Observer {
 public:
  struct Glimpse {
    Stack stack;  // its native frames have names and offsets, and no modules worth following
    Conduct conduct;
    bool asleep = false;
  };

  Glimpse look(uint32_t thread, bool sample);

 private:
  std::optional<Images> images_;
  uint64_t stray_ = 0;
  std::unordered_map<uint64_t, std::string> names_;  // by address
};

}  // namespace hangtrace
