// The GPUs of this node, as NVIDIA's management library shows them. Any call may block on a sick GPU.
#pragma once

#include <bitset>
#include <set>
#include <string>
#include <vector>

#include "dump/format/hardware.h"

namespace hangtrace {

// For one thread. It knows no GPU where the library is absent.
class Nvml {
 public:
  static constexpr unsigned kMostNvLinks = 36;

  struct Gpu {
    void* handle = nullptr;
    std::string uuid;
    std::string address;              // on the PCI bus, as sysfs spells it
    std::bitset<kMostNvLinks> links;  // that were up at first
    std::set<uint64_t> xids;
  };

  // Only a listener that is there beforehand hears of an Xid.
  Nvml();

  [[nodiscard]] const std::vector<Gpu>& gpus() const noexcept { return gpus_; }
  std::vector<Symptom> examine();

 private:
  // Returns its nvmlReturn_t.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const;
  void add_gpu(unsigned index);

  void* library_;
  void* events_ = nullptr;
  std::vector<Gpu> gpus_;
};

}  // namespace hangtrace
