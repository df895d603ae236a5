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
// another launch is open. A counter serves one track and is never used again, so it needs no clearing.
struct alignas(32) Counter {
  static constexpr unsigned kOpenShift = 48;
  static constexpr uint64_t kCountMask = (uint64_t{1} << kOpenShift) - 1;

  uint64_t word;  // operations open << 48 | operations counted
  Digest digest;  // `ordered` is wrong once launches have overlapped; `plain` never is
  uint64_t overlapped;
};

constexpr uint32_t kCounters = 32768;

// One operation to count. Those of one track are adjacent, and the first of them speaks for all.
struct Counted {
  uint64_t base;  // the channel's position when its track began
  uint64_t signature;
  uint16_t track;
  uint16_t counter;
  uint16_t shape;
  uint16_t earlier;  // this launch's operations on the track that earlier kernels counted
  uint16_t run;      // how many operations of the track begin here; 0 in all but the first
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

// A counter as a run found it when opening, or left it when closing.
HANGTRACE_HOST_DEVICE inline Counter step(const Counted* run, Counter& counter, bool closing) {
  const uint64_t open = uint64_t{run->run} << Counter::kOpenShift;
  Counter seen = counter;
  if (closing) {
    seen.word = fetch_add(counter.word, 0 - open) - open;
    return seen;
  }
  uint64_t signatures = 0;
  for (unsigned i = 0; i < run->run; ++i) signatures += run[i].signature;
  fetch_add(counter.digest.plain, signatures);
  seen.word = fetch_add(counter.word, open + run->run);
  Digest digest = seen.digest;
  for (unsigned i = 0; i < run->run; ++i)
    digest.add(run->base + (seen.word & Counter::kCountMask) + 1 + i, run[i].signature);
  counter.digest.ordered = digest.ordered;
  return seen;
}

HANGTRACE_HOST_DEVICE inline void publish_opening(const Counted* run, Counter seen, Counter& counter,
                                                  live::Track& track) {
  if (seen.word >> Counter::kOpenShift != run->earlier) counter.overlapped = track.overlapped = 1;
  uint64_t position = run->base + (seen.word & Counter::kCountMask);
  for (unsigned i = 0; i < run->run; ++i) {
    seen.digest.add(++position, run[i].signature);
    live::TrackEntry entry{position << 16 | run[i].shape, 0, seen.digest};
    entry.seal = entry.expected_seal();
    track.recent[position % live::kTrackHistory] = entry;
    // `recent` already holds what the low levels would.
    if (position % (live::kTrackHistory / 2) == 0) track.checkpoints[checkpoint_level(position)] = entry;
  }
}

HANGTRACE_HOST_DEVICE inline void publish_closing(const Counted& run, const Counter& seen,
                                                  live::Track& track) {
  const uint64_t open = seen.word >> Counter::kOpenShift;
  if (open == 0 && seen.overlapped != 0) track.plain = seen.digest.plain;
  (open == 0 ? track.drained : track.finished) = run.base + (seen.word & Counter::kCountMask) - open;
}

// `arrive` returns the time once the stream's earlier work has finished. Nothing is published before that,
// but the trip to the counter is made first, so that the two waits overlap. It is given that trip's result,
// because the next mark must not start its own any sooner.
template <class Arrive>
HANGTRACE_HOST_DEVICE inline void count(const Count& launch, unsigned thread, Arrive arrive) {
  const Counted& first = launch.operations[thread];
  Counter seen{};
  if (first.run != 0) seen = step(&first, launch.counters[first.counter], launch.closing != 0);
  const uint64_t time = arrive(seen.word);
  if (first.run != 0 && launch.closing != 0) publish_closing(first, seen, launch.tracks[first.track]);
  if (first.run != 0 && launch.closing == 0)
    publish_opening(&first, seen, launch.counters[first.counter], launch.tracks[first.track]);
  if (thread == 0) leave(launch.mark, time);
}

}  // namespace hangtrace::device
