// The live file: the memory that a traced process records into, and that outlives it.
//
// Readers take no lock and the writer may die at any instruction. So a field is either a Word, or written
// before the Word that publishes it (a serial, stamp or count) and checked against that Word after reading.
// Padding is zero, so a new Word may take its place. Any other change needs a new kVersion and a reader for
// the old one.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "dump/format/call.h"
#include "dump/format/limits.h"
#include "dump/live/pinned.h"

namespace hangtrace::live {

constexpr std::string_view kMagic = "HTLIVE\r\n";
constexpr uint32_t kVersion = 1;

constexpr uint32_t kDevices = 16;
constexpr uint32_t kCommunicators = 1024;
constexpr uint32_t kChannels = 8192;
constexpr uint32_t kCheckpointSets = 1024;
constexpr uint32_t kLanes = 1024;
constexpr uint32_t kTracks = 512;
constexpr uint32_t kShapes = 4096;
constexpr uint32_t kArenaBytes = 1 << 20;
constexpr uint32_t kExcluded = 32;
// Unfinished operations stay in the ring, which is this much larger than HANGTRACE_ENTRIES for them.
constexpr uint32_t kSpareEntries = 4096;
constexpr uint32_t kMaxEntries = 1 << 20;
constexpr uint16_t kNone = 0xffff;
constexpr uint64_t kExited = uint64_t{1} << 32;
constexpr uint64_t kTerminated = uint64_t{1} << 33;

class Word {
 public:
  [[nodiscard]] uint64_t get() const noexcept { return value_.load(std::memory_order_acquire); }
  void set(uint64_t value) noexcept { value_.store(value, std::memory_order_release); }
  uint64_t add(uint64_t amount) noexcept { return value_.fetch_add(amount) + amount; }
  bool swap(uint64_t from, uint64_t to) noexcept { return value_.compare_exchange_strong(from, to); }
  void raise(uint64_t value) noexcept {
    for (uint64_t seen = get(); seen < value && !swap(seen, value);) seen = get();
  }

 private:
  std::atomic<uint64_t> value_;
};

// Copies a structure that another thread, process or the GPU may be writing. The copy may be torn.
template <class T>
void peek_into(T& copy, const T& shared) noexcept {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % 8 == 0);
  using Alias = uint64_t __attribute__((may_alias));
#pragma GCC unroll 16
  for (size_t i = 0; i < sizeof(T) / 8; ++i) {
    reinterpret_cast<Alias*>(&copy)[i] =
        __atomic_load_n(reinterpret_cast<const Alias*>(&shared) + i, __ATOMIC_ACQUIRE);
  }
}

template <class T>
T peek(const T& shared) noexcept {
  T copy;
  peek_into(copy, shared);
  return copy;
}

template <class T>
void poke(T& shared, const T& value) noexcept {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % 8 == 0);
  using Alias = uint64_t __attribute__((may_alias));
  for (size_t i = 0; i < sizeof(T) / 8; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, reinterpret_cast<const char*>(&value) + 8 * i, 8);
    __atomic_store_n(reinterpret_cast<Alias*>(&shared) + i, word, __ATOMIC_RELEASE);
  }
}

// A short string that is written once.
struct Label {
  struct alignas(8) Text {
    char bytes[56];
  };
  Word written;
  Text text;

  void set(std::string_view value) noexcept {
    Text padded{};
    value.copy(padded.bytes, sizeof padded.bytes - 1);
    poke(text, padded);
    written.set(1);
  }
};

struct DeviceRecord {
  Label uuid;
  Label fault;
  Word ring;  // the device address of the ring, laid out as Pinned's
};

struct alignas(8) DeviceType {
  char name[32];
};

struct alignas(8) SettingsText {
  char lines[4096];
};

// Times are nanoseconds of CLOCK_MONOTONIC. What is above `settings` is written before the file gets its
// magic.
struct Header {
  char magic[8];
  uint32_t version;
  uint32_t entries;
  uint64_t instance;
  uint64_t clock;
  uint64_t started;
  uint64_t started_wall;
  uint64_t timeout;
  uint32_t pid;
  int32_t launcher_rank;
  int32_t launcher_size;
  uint32_t nccl_version;
  uint32_t marks;
  uint32_t restart;
  char job_name[128];
  char host[256];
  char command[512];
  SettingsText settings;

  Word driver_version;
  Word home;
  Word pulse;
  Word resumed;           // when the process last ran again after standing still; no wait is older
  Word events_queried;    // when
  Word exited;            // kExited | status, and kTerminated if hangtrace ended it
  Word pinned_elsewhere;  // the driver would not pin this file, so only the process sees the GPU's marks
  Word communicators;     // each table's slots from here on have never been used
  Word channels;
  Word lanes;
  Word modules;  // the arena offset of the newest ModuleRecord
  DeviceRecord devices[kDevices];
  Word limits;      // as Snapshot::limits
  Word launch;      // names its launcher's job, for as long as it is known by that
  Word has_births;  // the arena begins with them
  alignas(64) Word last_id;
  DeviceType device_type;  // written before the first communicator
};

struct alignas(64) CommunicatorRecord {
  struct Identity {
    uint64_t id;
    uint64_t parent;
    uint64_t salt;
    uint64_t alias;
    int32_t size;
    int32_t rank;
    uint16_t origin;  // a Call
    uint16_t reused_id;
    uint32_t excluded_count;  // 0 if there are too many
    int32_t excluded[kExcluded];
  };
  Word serial;  // 0 while the slot is free
  Identity identity;
  Word device;  // 1 + the ordinal
  Word state;   // a MemberState
  Word error;
  Word captured;
  Word uncounted;
  Word grouped;
  Word thread;
  Word polled;   // when the job last heard ncclInProgress
  Word aborted;  // when
};

struct alignas(64) ChannelRecord {
  struct alignas(8) Identity {
    uint32_t communicator_serial;
    int32_t peer;
    uint16_t communicator;
    uint16_t checkpoints;  // an index into Tables::checkpoints, or kNone
    uint32_t flow;
  };
  Word serial;
  Identity identity;
  Word issued;      // by the host, counting calls that have not returned
  TrackEntry head;  // the digest of the calls that have
  Word changed;     // when
  Word track;       // 1 + its index, once the GPU counts; `issued` and `head` then stay as they are
  Word track_seen;  // the watchdog's last reading of the track, and when that changed
  Word track_moved;
  Word aborted_reached;  // the track as the abort found it
  Word aborted_finished;
  Word captures;  // these two as in Channel
  Word expanded;
};

struct alignas(64) LaneRecord {
  Word issued;          // launches
  Word event_progress;  // what events have shown
  Word last_event;      // the progress that the newest event stands for
  Word blind_from;      // if not 0, this launch and the later ones have no marks
  Word lost;            // the newest launch that found no room in the ring
  Word seen;            // the watchdog's last reading of the progress, and when that changed
  Word moved;
  Word finish_moved;  // when it last changed by a launch finishing
};

enum class Phase : uint8_t { Entered = 1, InProgress = 2, Returned = 3, Failed = 4, Rejected = 5 };

// An operation's id and state in one word, so that a late update cannot touch the slot's next occupant.
struct Stamp {
  uint64_t phase : 3;
  uint64_t result : 5;
  uint64_t aborted : 2;  // 0, or 1 + whether the GPU had reached it
  uint64_t id : 53;
  uint64_t unopened : 1;  // its launch has no opening mark

  // The progress of its lane from which the GPU may be in it.
  [[nodiscard]] uint64_t reached_from(uint64_t lane_launch) const noexcept {
    return reached_value(lane_launch) - unopened;
  }
};

struct OperationRecord {
  struct Fields {
    Arguments arguments;
    uint64_t launch;
    uint64_t position;
    uint64_t lane_launch;
    uint64_t stream;
    uint64_t entered;
    uint32_t channel_serial;
    uint32_t thread;
    uint32_t site;
    uint16_t channel;
    uint16_t lane;  // or kNone
  };
  Word stamp;  // 0 while the slot is empty, 1 while it is being written
  Fields fields;
  Word returned;
};

struct ShapeRecord {
  struct Fields {
    Arguments arguments;
    uint64_t first;
    uint32_t channel_serial;
    uint32_t site;
    uint32_t channel;
    uint32_t captured;
  };
  Word key;  // 0 while the slot is empty, 1 while it is being written
  Fields fields;
};

// The arena only grows. Records in it refer to each other by offset, 0 for none; strings end in a NUL.
struct ModuleRecord {
  uint64_t begin;
  uint64_t end;
  uint64_t bias;  // what the loader added to the file's addresses
  uint32_t path;
  uint32_t build_id;
  uint32_t previous;
  uint32_t unused;
};

struct PythonFrameRecord {
  uint32_t file;
  uint32_t function;
  uint32_t line;
};

struct SiteRecord {
  uint32_t native;  // an array of 64-bit return addresses
  uint32_t native_count;
  uint32_t python;  // an array of PythonFrameRecord
  uint16_t python_count;
  uint16_t handles_exception;  // then two more follow: where it was raised, and its type as a function
};

// Where a communicator was made, and its name, as offsets in the arena. From kBirthsOffset the arena has one
// for each slot of Tables::communicators, which is written before that slot's serial.
struct alignas(8) BirthRecord {
  uint32_t site;
  uint32_t name;
};
constexpr uint32_t kBirthsOffset = 8;

// The file is Tables, the ring of OperationRecord, and from the next multiple of 64 KiB Pinned and its ring.
struct Tables {
  Header header;
  CommunicatorRecord communicators[kCommunicators];
  ChannelRecord channels[kChannels];
  TrackEntry checkpoints[kCheckpointSets][kCheckpointLevels];
  LaneRecord lanes[kLanes];
  ShapeRecord shapes[kShapes];
  alignas(8) char arena[kArenaBytes];
};

struct Pinned {
  uint64_t progress[kLanes];
  Track tracks[kTracks];
};

static_assert(sizeof(Header) == 7424 && sizeof(OperationRecord) == 88 && sizeof(Tables) == 3677440 &&
                  sizeof(Pinned) == 1597440,
              "the layout is a released format");

// Finds the parts of a mapped live file. It owns nothing.
class View {
 public:
  View() = default;
  View(void* base, uint32_t entries) noexcept
      : base_(static_cast<char*>(base)), slots_(entries + kSpareEntries) {}

  static size_t size(uint32_t entries) noexcept {
    const View view(nullptr, entries);
    return view.pinned_offset() + view.pinned_size();
  }
  [[nodiscard]] uint32_t slots() const noexcept { return slots_; }
  [[nodiscard]] size_t ring_size() const noexcept { return 2 * sizeof(RingEntry) * slots_; }
  [[nodiscard]] size_t pinned_size() const noexcept { return round_up(sizeof(Pinned) + ring_size()); }

  [[nodiscard]] Tables& tables() const noexcept { return *reinterpret_cast<Tables*>(base_); }
  [[nodiscard]] Header& header() const noexcept { return tables().header; }
  [[nodiscard]] BirthRecord* births() const noexcept {
    return reinterpret_cast<BirthRecord*>(tables().arena + kBirthsOffset);
  }
  [[nodiscard]] OperationRecord* operations() const noexcept {
    return reinterpret_cast<OperationRecord*>(base_ + sizeof(Tables));
  }
  [[nodiscard]] Pinned& pinned() const noexcept {
    return *reinterpret_cast<Pinned*>(base_ + pinned_offset());
  }
  [[nodiscard]] RingEntry* ring() const noexcept { return reinterpret_cast<RingEntry*>(&pinned() + 1); }

  // The watchdog warns of it.
  void note(Limit limit) const noexcept {
    Word& limits = header().limits;
    for (uint64_t seen = limits.get();
         (seen & bit_of(limit)) == 0 && !limits.swap(seen, seen | bit_of(limit));)
      seen = limits.get();
  }

  // Never blocks, whatever the job is doing inside CUDA: it reads host memory alone.
  [[nodiscard]] uint64_t progress(uint32_t lane) const noexcept {
    const LaneRecord& record = tables().lanes[lane];
    return std::max({peek(pinned().progress[lane]), record.event_progress.get(), record.seen.get()});
  }

 private:
  static constexpr size_t round_up(size_t size) noexcept { return (size + 0xffff) & ~size_t{0xffff}; }
  [[nodiscard]] size_t pinned_offset() const noexcept {
    return round_up(sizeof(Tables) + sizeof(OperationRecord) * slots_);
  }

  char* base_ = nullptr;
  uint32_t slots_ = 0;
};

struct TrackProgress {
  uint64_t reached = 0;
  uint64_t finished = 0;
};

// `base` is the channel's position when the track began.
inline TrackProgress read_progress(const Track& track, uint64_t base) noexcept {
  TrackProgress progress{base, base};
  for (const uint64_t finished : {peek(track.finished), peek(track.drained)}) {
    if (finished > progress.finished) progress = {finished, finished};
  }
  for (const TrackEntry& shared : track.recent) {
    const TrackEntry entry = peek(shared);
    if (entry.position() > progress.reached && entry.seal == entry.expected_seal()) {
      progress.reached = entry.position();
    }
  }
  return progress;
}

}  // namespace hangtrace::live
