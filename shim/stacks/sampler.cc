#include "shim/stacks/sampler.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace hangtrace {
namespace {

constexpr size_t kRingSize = 64 << 10;
constexpr size_t kStackSize = 60 << 10;  // a record's size has 16 bits
constexpr uint64_t kPeriodNs = 100'000;

// In perf's order: ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
constexpr uint64_t kRegisterMask = 0xff01ff;
constexpr size_t kSp = 7;
constexpr size_t kIp = 8;
constexpr std::array<size_t, 16> kIndexByDwarfNumber = {0, 3,  2,  1,  4,  5,  6,  7,
                                                        9, 10, 11, 12, 13, 14, 15, 16};

// The stack follows, and then the number of its bytes that are valid.
struct Record {
  perf_event_header header;
  uint64_t abi;
  uint64_t registers[17];
  uint64_t stack_size;
};

}  // namespace

bool may_sample() {
#ifdef __x86_64__
  // Filters belong to threads, and a kernel without seccomp has no such line.
  const auto status = read_file("/proc/thread-self/status", 1 << 20);
  return status && (status->find("\nSeccomp:") == std::string::npos ||
                    status->find("\nSeccomp:\t0") != std::string::npos);
#else
  return false;
#endif
}

std::optional<Sampler> Sampler::start(uint32_t thread) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.sample_period = kPeriodNs;
  attributes.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = kRegisterMask;
  attributes.sample_stack_user = kStackSize;
  attributes.disabled = 1;
  // With these, perf_event_paranoid=2 allows it.
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  Descriptor event(
      static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event) return std::nullopt;
  const size_t size = getpagesize() + kRingSize;
  Mapping ring(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0), size);
  // The event turns itself off after one sample.
  if (!ring || ioctl(event.get(), PERF_EVENT_IOC_REFRESH, 1) != 0) return std::nullopt;
  return Sampler(std::move(event), std::move(ring));
}

std::optional<ThreadContext> Sampler::take() const {
  const auto* control = static_cast<const perf_event_mmap_page*>(ring_.get());
  const size_t filled = std::min<size_t>(__atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE), kRingSize);
  const uint8_t* data = static_cast<const uint8_t*>(ring_.get()) + getpagesize();
  Record record{};
  for (size_t at = 0; at + sizeof record <= filled; at += record.header.size) {
    std::memcpy(&record, data + at, sizeof record);
    if (record.header.size == 0 || at + record.header.size > filled) break;
    uint64_t valid = 0;
    if (record.header.type != PERF_RECORD_SAMPLE || record.abi != PERF_SAMPLE_REGS_ABI_64 ||
        record.header.size != sizeof record + record.stack_size + sizeof valid)
      continue;
    const uint8_t* stack = data + at + sizeof record;
    std::memcpy(&valid, stack + record.stack_size, sizeof valid);
    ThreadContext context{record.registers[kIp], record.registers[kSp]};
    for (size_t i = 0; i < context.registers.size(); ++i)
      context.registers[i] = record.registers[kIndexByDwarfNumber[i]];
    context.stack.emplace(stack, stack + std::min(valid, record.stack_size));
    return context;
  }
  return std::nullopt;
}

}  // namespace hangtrace
