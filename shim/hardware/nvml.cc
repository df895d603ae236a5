#include "shim/hardware/nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

#include "shim/base/real_dlsym.h"

namespace hangtrace {
namespace {

// What is needed of nvml.h, which a build does not have to have.
constexpr int kNvmlSuccess = 0;
constexpr int kNoSuchFunction = 13;
constexpr int kGpuIsLost = 15;
constexpr unsigned long long kXidEvents = 8;
constexpr int kUncorrected = 1;
constexpr int kSinceTheDriverLoaded = 0;

struct PciInfo {
  char short_address[16];
  unsigned domain, bus, device, ids[2];
  char address[32];
};

struct NvmlEvent {
  void* gpu;
  unsigned long long type, xid;
  unsigned instances[2];
};

constexpr int kMostEventsAtOnce = 256;

}  // namespace

template <class... Arguments>
int Nvml::call(const char* name, Arguments... arguments) const {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(real_dlsym()(library_, name));
  return function != nullptr ? function(arguments...) : kNoSuchFunction;
}

Nvml::Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
  unsigned count = 0;
  if (library_ == nullptr || call("nvmlInit_v2") != kNvmlSuccess ||
      call("nvmlDeviceGetCount_v2", &count) != kNvmlSuccess)
    return;
  if (call("nvmlEventSetCreate", &events_) != kNvmlSuccess) events_ = nullptr;
  for (unsigned index = 0; index < count; ++index) add_gpu(index);
}

void Nvml::add_gpu(unsigned index) {
  Gpu gpu;
  char uuid[96] = {};
  if (call("nvmlDeviceGetHandleByIndex_v2", index, &gpu.handle) != kNvmlSuccess ||
      call("nvmlDeviceGetUUID", gpu.handle, +uuid, unsigned{sizeof uuid}) != kNvmlSuccess)
    return;
  gpu.uuid = uuid;
  if (PciInfo pci{}; call("nvmlDeviceGetPciInfo_v3", gpu.handle, &pci) == kNvmlSuccess)
    gpu.address = fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
  for (unsigned link = 0; link < kMostNvLinks; ++link) {
    int up = 0;
    gpu.links[link] = call("nvmlDeviceGetNvLinkState", gpu.handle, link, &up) == kNvmlSuccess && up != 0;
  }
  if (events_ != nullptr) call("nvmlDeviceRegisterEvents", gpu.handle, kXidEvents, events_);
  gpus_.push_back(std::move(gpu));
}

std::vector<Symptom> Nvml::examine() {
  NvmlEvent event{};
  for (int taken = 0; events_ != nullptr && taken < kMostEventsAtOnce &&
                      call("nvmlEventSetWait_v2", events_, &event, 0U) == kNvmlSuccess;
       ++taken) {
    const auto gpu = std::ranges::find(gpus_, event.gpu, &Gpu::handle);
    if (gpu != gpus_.end()) gpu->xids.insert(event.xid);
  }
  std::vector<Symptom> symptoms;
  for (const Gpu& gpu : gpus_) {
    std::vector<std::string> findings;
    unsigned long long errors = 0;
    const bool lost = call("nvmlDeviceGetTotalEccErrors", gpu.handle, kUncorrected, kSinceTheDriverLoaded,
                           &errors) == kGpuIsLost;
    if (lost) findings.emplace_back("has fallen off the bus");
    if (!gpu.xids.empty()) findings.push_back(fmt::format("had Xid {}", fmt::join(gpu.xids, ", ")));
    if (errors != 0)
      findings.push_back(fmt::format("has {} uncorrected ECC error{}", errors, errors == 1 ? "" : "s"));
    std::vector<unsigned> down;
    for (unsigned link = 0; link < kMostNvLinks && !lost; ++link) {
      int up = 1;
      if (gpu.links[link] && call("nvmlDeviceGetNvLinkState", gpu.handle, link, &up) == kNvmlSuccess &&
          up == 0)
        down.push_back(link);
    }
    if (!down.empty()) findings.push_back(fmt::format("has lost NVLink {}", fmt::join(down, ", ")));
    if (!findings.empty()) symptoms.push_back({gpu.uuid, fmt::format("{}", fmt::join(findings, "; "))});
  }
  return symptoms;
}

}  // namespace hangtrace
