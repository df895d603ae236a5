// The InfiniBand and RoCE ports of this node, as sysfs shows them. Any call may block on a sick adapter.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dump/format/hardware.h"

namespace hangtrace {

class Infiniband {
 public:
  // Takes the ports as they are now for normal: many are never plugged in.
  explicit Infiniband(std::string sysfs = "/sys");

  [[nodiscard]] std::vector<Symptom> examine() const;
  // The adapter with an active port that is nearest to a PCI device, such as 0000:1b:00.0. Empty if no one
  // is.
  [[nodiscard]] std::string nearest_to(const std::string& address) const;

 private:
  struct Port {
    std::string state;
    std::map<std::string_view, uint64_t> errors;
  };
  using Ports = std::map<std::pair<std::string, std::string>, Port>;  // by adapter and number

  [[nodiscard]] Ports read_ports() const;

  const std::string sysfs_;
  const Ports at_first_;
};

}  // namespace hangtrace
