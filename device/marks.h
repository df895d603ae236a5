// What the mark kernels do. nvcc compiles this for the GPU; it is also plain C++, so that it can run where
// there is none.
#pragma once

#include <cstdint>

#include "dump/live/pinned.h"

namespace hangtrace::device {

// Each kernel takes one argument by value: a Mark, a CountOf<kCountedFew> and a Count.
constexpr const char* kMarkKernel = "hangtrace_mark";
constexpr const char* kCountKernel = "hangtrace_count";
constexpr const char* kCountManyKernel = "hangtrace_count_many";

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

// One operation to count. Those of one track are adjacent, and are called a run.
struct Counted {
  uint64_t base : 48;     // the channel's position when its track began
  uint64_t earlier : 16;  // of the first in a run: the track's operations that earlier marks left open
  uint64_t signature;
  uint16_t track;
  uint16_t counter;
  uint16_t shape;  // as in a TrackEntry
  uint8_t first;   // the index at which its run begins
  uint8_t run;     // the length of that
};

// A launch copies its argument, so most use the kernel with the short one.
constexpr unsigned kCountedFew = 8;
constexpr unsigned kCountedPerKernel = 128;

// Counts operations on a communicator that has been captured. Runs with one thread per operation.
template <unsigned Size>
struct CountOf {
  Mark mark;
  Counter* counters;
  live::Track* tracks;
  bool closing;
  bool last;     // no further kernel counts for this end of the launch
  bool follows;  // an opening mark that also closes the `earlier` operations
  Counted operations[Size];
};

// It begins as the short one does, and so serves as the argument of both kernels.
using Count = CountOf<kCountedPerKernel>;
static_assert(sizeof(Count) <= 4096, "the limit of a kernel's arguments");

// A counter as the first of a run found it.
struct Start {
  uint64_t word;
  Digest digest;
  bool overlapped;
};

// What the threads of an opening mark tell each other.
template <unsigned Size>
struct Scratch {
  Start starts[Size];
  Digest terms[Size];  // each operation's own
  Digest sums[Size];   // up to it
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

// The functions below run in a single block, in series with the job's own kernels, so they are kept short and
// do all that they can ahead of their turn. A `Turn` has four members:
//   each(step)    calls step(thread) on every thread, and returns once all have
//   admit_next()  lets the stream's next kernel start early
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

// `word` is the counter's, with what has finished taken off.
HANGTRACE_HOST_DEVICE inline void publish_finished(live::Track& track, uint64_t base, uint64_t word) {
  const uint64_t open = word >> Counter::kOpenShift;
  (open == 0 ? track.drained : track.finished) = base + (word & Counter::kCountMask) - open;
}

template <class Turn>
HANGTRACE_HOST_DEVICE inline Start take_positions(const Counted& first, bool follows, Counter& counter,
                                                  Turn& turn) {
  const uint64_t earlier = uint64_t{first.earlier} << Counter::kOpenShift;
  const uint64_t closed = follows ? earlier : 0;
  const uint64_t added = (uint64_t{first.run} << Counter::kOpenShift) + first.run - closed;
  // Asked for first, so that all three make one trip to memory.
  Start start{0, {load(counter.digest.ordered), load(counter.digest.plain)}, false};
  const uint64_t word = fetch_add(counter.word, added);
  const uint64_t alone = earlier | (word & Counter::kCountMask);
  if (word != alone) {
    // This may only have overtaken the closing mark before it. That one is done after the wait.
    turn.wait();
    start = {
        0, {load(counter.digest.ordered), load(counter.digest.plain)}, load(counter.word) != alone + added};
    if (start.overlapped) counter.overlapped = 1;
  }
  start.word = word - closed;
  return start;
}

template <unsigned Size, class Turn>
HANGTRACE_HOST_DEVICE inline void count_opening(const CountOf<Size>& launch, Scratch<Size>& scratch,
                                                Turn& turn) {
  const auto position_of = [&](unsigned thread) {
    const Counted& own = launch.operations[thread];
    return own.base + (scratch.starts[own.first].word & Counter::kCountMask) + (thread - own.first) + 1;
  };
  turn.each([&](unsigned thread) {
    const Counted& own = launch.operations[thread];
    if (own.first == thread)
      scratch.starts[thread] = take_positions(own, launch.follows, launch.counters[own.counter], turn);
  });
  turn.each([&](unsigned thread) {
    Digest term;
    term.add(position_of(thread), launch.operations[thread].signature);
    scratch.terms[thread] = term;
  });
  turn.each([&](unsigned thread) {
    const Counted& own = launch.operations[thread];
    const Start& start = scratch.starts[own.first];
    Digest sum = start.digest;
    HANGTRACE_KEEP_ROLLED
    for (unsigned i = own.first; i <= thread; ++i)
      sum = {sum.ordered + scratch.terms[i].ordered, sum.plain + scratch.terms[i].plain};
    scratch.sums[thread] = sum;
    if (thread + 1 != own.first + own.run) return;
    launch.counters[own.counter].digest.ordered = sum.ordered;
    fetch_add(launch.counters[own.counter].digest.plain, sum.plain - start.digest.plain);
  });
  // No sooner, because the closing mark may be next.
  turn.admit_next();
  turn.wait();
  turn.each([&](unsigned thread) {
    const Counted& own = launch.operations[thread];
    live::Track& track = launch.tracks[own.track];
    if (own.first == thread && scratch.starts[thread].overlapped) track.overlapped = 1;
    if (own.first == thread && launch.follows) publish_finished(track, own.base, scratch.starts[thread].word);
    const uint64_t position = position_of(thread);
    live::TrackEntry entry{position << 16 | own.shape, 0, scratch.sums[thread]};
    entry.seal = entry.expected_seal();
    if (own.first + own.run - thread <= live::kTrackHistory)
      track.recent[position % live::kTrackHistory] = entry;
    // `recent` already holds what the low levels would.
    if (position % (live::kTrackHistory / 2) == 0) track.checkpoints[checkpoint_level(position)] = entry;
  });
}

template <unsigned Size, class Turn>
HANGTRACE_HOST_DEVICE inline void count_closing(const CountOf<Size>& launch, Turn& turn) {
  // An opening mark copes with overtaking this one. Another closing mark would not.
  if (launch.last) turn.admit_next();
  turn.each([&](unsigned thread) {
    const Counted& own = launch.operations[thread];
    if (own.first != thread) return;
    const uint64_t closed = uint64_t{own.run} << Counter::kOpenShift;
    Counter& counter = launch.counters[own.counter];
    const uint64_t overlapped = load(counter.overlapped);
    const uint64_t plain = load(counter.digest.plain);
    const uint64_t word = fetch_add(counter.word, 0 - closed) - closed;
    turn.wait();
    live::Track& track = launch.tracks[own.track];
    if (word >> Counter::kOpenShift == 0 && overlapped != 0) track.plain = plain;
    publish_finished(track, own.base, word);
  });
}

template <unsigned Size, class Turn>
HANGTRACE_HOST_DEVICE inline void count(const CountOf<Size>& launch, Scratch<Size>& scratch, Turn turn) {
  if (launch.closing) {
    count_closing(launch, turn);
  } else {
    count_opening(launch, scratch, turn);
  }
  if (launch.mark.progress == nullptr) return;
  turn.each([&](unsigned thread) {
    if (thread == 0) leave(launch.mark, turn.time());
  });
}

// Takes `size` operations that are sorted by track, and tells each of its run.
inline void fill(Count& launch, const Counted* operations, unsigned size) {
  for (unsigned first = 0, end = 0; first < size; first = end) {
    while (end < size && operations[end].track == operations[first].track) ++end;
    for (unsigned i = first; i < end; ++i) {
      launch.operations[i] = operations[i];
      launch.operations[i].first = static_cast<uint8_t>(first);
      launch.operations[i].run = static_cast<uint8_t>(end - first);
    }
  }
}

}  // namespace hangtrace::device
