// What the mark kernels do. nvcc compiles this for the GPU; it is also plain C++, so that it can run where
// there is none.
#pragma once

#include <cstdint>

#include "dump/format/pinned.h"

namespace hangtrace::device {

// Each kernel takes one argument by value: a Mark and a Count.
constexpr const char* kMarkKernel = "hangtrace_mark";
constexpr const char* kCountKernel = "hangtrace_count";

// Says that a stream got here. A null `progress` leaves no mark.
struct Mark {
  live::RingEntry* ring;  // the entry in device memory
  live::RingEntry* copy;  // the same entry in pinned memory
  uint64_t* progress;     // the lane's word in pinned memory
  uint64_t sequence;
  uint64_t value;
};

// A track's state in device memory. One atomic addition to `word` takes positions and learns whether
// another launch is open.
struct alignas(32) Counter {
  static constexpr unsigned kOpenShift = 40;
  static constexpr unsigned kTagShift = 56;
  static constexpr uint64_t kCountMask = (uint64_t{1} << kOpenShift) - 1;

  uint64_t word;  // tag << 56 | operations open << 40 | operations counted
  Digest digest;
};

// One operation to count. Those of one track are adjacent, and the first of them speaks for all.
struct Counted {
  uint64_t base;  // the channel's position when its track began
  uint64_t signature;
  uint16_t track;
  uint16_t shape;
  uint16_t earlier;  // this launch's operations on the track that earlier kernels counted
  uint8_t tag;       // tells this use of the track from the last one, whose counter is never cleared
  uint8_t run;       // how many operations of the track begin here; 0 in all but the first
};

constexpr unsigned kCountedPerKernel = 8;

// Counts operations on a communicator that has been captured. Runs with one thread per operation.
struct Count {
  Mark mark;
  Counter* counters;
  live::Track* tracks;
  uint32_t closing;
  Counted operations[kCountedPerKernel];
};

HANGTRACE_HOST_DEVICE inline uint64_t fetch_add(uint64_t& word, uint64_t amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(reinterpret_cast<unsigned long long*>(&word), amount);
#else
  return __atomic_fetch_add(&word, amount, __ATOMIC_RELAXED);
#endif
}

HANGTRACE_HOST_DEVICE inline void leave(const Mark& mark, uint64_t time) {
  if (mark.progress == nullptr) return;
  const live::RingEntry entry{mark.sequence, time};
  *mark.ring = entry;
  *mark.copy = entry;
  *mark.progress = mark.value;
}

HANGTRACE_HOST_DEVICE inline void open_run(const Counted* run, Counter& counter, live::Track& track) {
  const uint64_t step = (uint64_t{run->run} << Counter::kOpenShift) + run->run;
  Digest digest = counter.digest;
  uint64_t word = fetch_add(counter.word, step);
  if (word >> Counter::kTagShift != run->tag) {
    word = uint64_t{run->tag} << Counter::kTagShift;
    counter.word = word + step;
    digest = {};
  }
  if (static_cast<uint16_t>(word >> Counter::kOpenShift) != run->earlier) track.overlapped = 1;
  uint64_t position = run->base + (word & Counter::kCountMask);
  for (unsigned i = 0; i < run->run; ++i) {
    digest.add(++position, run[i].signature);
    live::TrackEntry entry{position << 16 | run[i].shape, 0, digest};
    entry.seal = entry.expected_seal();
    track.recent[position % live::kTrackHistory] = entry;
    // `recent` already holds what the low levels would.
    if (position % (live::kTrackHistory / 2) == 0) track.checkpoints[checkpoint_level(position)] = entry;
  }
  counter.digest = digest;
}

HANGTRACE_HOST_DEVICE inline void close_run(const Counted& run, Counter& counter, live::Track& track) {
  const uint64_t step = uint64_t{run.run} << Counter::kOpenShift;
  const uint64_t word = fetch_add(counter.word, 0 - step) - step;
  const auto open = static_cast<uint16_t>(word >> Counter::kOpenShift);
  (open == 0 ? track.drained : track.finished) = run.base + (word & Counter::kCountMask) - open;
}

HANGTRACE_HOST_DEVICE inline void count(const Count& launch, unsigned thread, uint64_t time) {
  const Counted& first = launch.operations[thread];
  if (first.run != 0) {
    if (launch.closing != 0) {
      close_run(first, launch.counters[first.track], launch.tracks[first.track]);
    } else {
      open_run(&first, launch.counters[first.track], launch.tracks[first.track]);
    }
  }
  if (thread == 0) leave(launch.mark, time);
}

}  // namespace hangtrace::device
