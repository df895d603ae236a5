// What the mark kernels do. nvcc compiles this for the GPU; it is also plain C++, so that it can run where
// there is none.
#pragma once

#include <cstdint>

#include "dump/live/pinned.h"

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
  bool closing;
  bool last;  // no further kernel counts for this end of the launch
  Counted operations[kCountedPerKernel];
};

HANGTRACE_HOST_DEVICE inline uint64_t fetch_add(uint64_t& word, uint64_t amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(reinterpret_cast<unsigned long long*>(&word), amount);
#else
  return __atomic_fetch_add(&word, amount, __ATOMIC_RELAXED);
#endif
}

// Bypasses the multiprocessor's cache, which may hold what an earlier mark read.
HANGTRACE_HOST_DEVICE inline uint64_t load(const uint64_t& word) {
#ifdef __CUDA_ARCH__
  uint64_t value;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
  return value;
#else
  return __atomic_load_n(&word, __ATOMIC_RELAXED);
#endif
}

// The functions below run in a single warp, in series with the job's own kernels, so they are kept short and
// do all that they can ahead of their turn. A `Turn` has three members:
//   admit_next()  lets the stream's next kernel start early; all threads call it together
//   wait()        returns once the stream's earlier work has finished; nothing is published before that
//   time()        reads the GPU's clock
#ifdef __CUDA_ARCH__
#define HANGTRACE_KEEP_ROLLED _Pragma("unroll 1")
#else
#define HANGTRACE_KEEP_ROLLED
#endif

HANGTRACE_HOST_DEVICE inline void leave(const Mark& mark, uint64_t time) {
  if (mark.progress == nullptr) return;
  const live::RingEntry entry{mark.sequence, time};
  *mark.ring = entry;
  *mark.copy = entry;
  *mark.progress = mark.value;
}

HANGTRACE_HOST_DEVICE inline live::TrackEntry entry_after(uint64_t position, Digest digest,
                                                          const Counted& operation) {
  digest.add(position + 1, operation.signature);
  live::TrackEntry entry{(position + 1) << 16 | operation.shape, 0, digest};
  entry.seal = entry.expected_seal();
  return entry;
}

struct Opening {
  live::TrackEntry first;
  bool overlapped;
};

// Takes the positions of a run, and adds it to the digest.
template <class Turn>
HANGTRACE_HOST_DEVICE inline Opening take_positions(const Counted* run, Counter& counter, Turn& turn) {
  const uint64_t added = (uint64_t{run->run} << Counter::kOpenShift) + run->run;
  // Asked for first, so that all three make one trip to memory.
  Digest before{load(counter.digest.ordered), load(counter.digest.plain)};
  const uint64_t word = fetch_add(counter.word, added);
  const uint64_t counted = word & Counter::kCountMask;
  const uint64_t alone = uint64_t{run->earlier} << Counter::kOpenShift | counted;
  bool overlapped = false;
  if (word != alone) {
    // This may only have overtaken the closing mark before it. That one is done after the wait.
    turn.wait();
    overlapped = load(counter.word) != alone + added;
    before = {load(counter.digest.ordered), load(counter.digest.plain)};
    if (overlapped) counter.overlapped = 1;
  }
  const live::TrackEntry first = entry_after(run->base + counted, before, *run);
  Digest after = first.digest;
  HANGTRACE_KEEP_ROLLED
  for (unsigned i = 1; i < run->run; ++i) after.add(run->base + counted + 1 + i, run[i].signature);
  counter.digest.ordered = after.ordered;
  fetch_add(counter.digest.plain, after.plain - before.plain);
  return {first, overlapped};
}

template <class Turn>
HANGTRACE_HOST_DEVICE inline void count_opening(const Count& launch, const Counted* run, Turn& turn) {
  Opening opening{};
  if (run->run != 0) opening = take_positions(run, launch.counters[run->counter], turn);
  // No sooner, because the closing mark may be next.
  turn.admit_next();
  turn.wait();
  if (run->run == 0) return;
  live::Track& track = launch.tracks[run->track];
  if (opening.overlapped) track.overlapped = 1;
  live::TrackEntry entry = opening.first;
  HANGTRACE_KEEP_ROLLED
  for (unsigned next = 1;; ++next) {
    const uint64_t position = entry.position();
    track.recent[position % live::kTrackHistory] = entry;
    // `recent` already holds what the low levels would.
    if (position % (live::kTrackHistory / 2) == 0) track.checkpoints[checkpoint_level(position)] = entry;
    if (next == run->run) return;
    entry = entry_after(position, entry.digest, run[next]);
  }
}

template <class Turn>
HANGTRACE_HOST_DEVICE inline void count_closing(const Count& launch, const Counted& run, Turn& turn) {
  // An opening mark copes with overtaking this one. Another closing mark would not.
  if (launch.last) turn.admit_next();
  Counter seen{};
  if (run.run != 0) {
    const uint64_t closed = uint64_t{run.run} << Counter::kOpenShift;
    Counter& counter = launch.counters[run.counter];
    seen.overlapped = load(counter.overlapped);
    seen.digest.plain = load(counter.digest.plain);
    seen.word = fetch_add(counter.word, 0 - closed) - closed;
  }
  turn.wait();
  if (run.run == 0) return;
  live::Track& track = launch.tracks[run.track];
  const uint64_t open = seen.word >> Counter::kOpenShift;
  if (open == 0 && seen.overlapped != 0) track.plain = seen.digest.plain;
  (open == 0 ? track.drained : track.finished) = run.base + (seen.word & Counter::kCountMask) - open;
}

template <class Turn>
HANGTRACE_HOST_DEVICE inline void count(const Count& launch, unsigned thread, Turn turn) {
  if (launch.closing) {
    count_closing(launch, launch.operations[thread], turn);
  } else {
    count_opening(launch, &launch.operations[thread], turn);
  }
  if (thread == 0 && launch.mark.progress != nullptr) leave(launch.mark, turn.time());
}

}  // namespace hangtrace::device
