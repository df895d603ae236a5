// NVIDIA's management library, for one GPU that is well until the file that SIM_NVML names says otherwise:
// with any of the words xid, ecc, nvlink, lost and hangs.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <utility>

#include "tests/sim/environment.h"

namespace {

enum Result : int { Success = 0, NotSupported = 3, Timeout = 10, GpuIsLost = 15 };

int the_gpu = 0;
bool listens = false;

bool has(const std::string& fault) {
  std::ifstream file(hangtrace::sim::text_setting("SIM_NVML"));
  for (std::string word; file >> word;) {
    if (word == fault) return true;
  }
  return false;
}

}  // namespace

extern "C" {

Result nvmlInit_v2() { return Success; }

Result nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return Success;
}

Result nvmlDeviceGetHandleByIndex_v2(unsigned /*index*/, void** gpu) {
  *gpu = &the_gpu;
  return Success;
}

Result nvmlDeviceGetUUID(void* /*gpu*/, char* uuid, unsigned size) {
  std::strncpy(uuid, "GPU-sick", size);
  return Success;
}

Result nvmlEventSetCreate(void** set) {
  *set = &listens;
  return Success;
}

Result nvmlDeviceRegisterEvents(void* /*gpu*/, unsigned long long types, void* /*set*/) {
  listens = types == 8 && !has("xid");
  std::cout << "nvml listens\n" << std::flush;
  return Success;
}

Result nvmlEventSetWait_v2(void* /*set*/, unsigned long long* event, unsigned /*milliseconds*/) {
  if (!has("xid") || !std::exchange(listens, false)) return Timeout;
  event[0] = reinterpret_cast<unsigned long long>(&the_gpu);
  event[2] = 79;
  return Success;
}

Result nvmlDeviceGetTotalEccErrors(void* /*gpu*/, int uncorrected, int /*since*/, unsigned long long* count) {
  while (has("hangs")) pause();
  if (has("lost")) return GpuIsLost;
  *count = uncorrected == 0 ? 1000 : has("ecc") ? 2 : 0;
  return Success;
}

// Link 3 was never up.
Result nvmlDeviceGetNvLinkState(void* /*gpu*/, unsigned link, int* up) {
  if (link > 3) return NotSupported;
  *up = link == 3 || (link == 2 && has("nvlink")) ? 0 : 1;
  return Success;
}
}
