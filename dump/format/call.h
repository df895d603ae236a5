// The calls that are recorded, their arguments, and what must agree between ranks.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hangtrace {

// The numbers are part of the dump format.
enum class Call : uint8_t {
  Unknown = 0,
  AllReduce = 1,
  Broadcast = 2,
  Reduce = 3,
  AllGather = 4,
  ReduceScatter = 5,
  AlltoAll = 6,
  Gather = 7,
  Scatter = 8,
  AlltoAllv = 9,
  Send = 16,
  Recv = 17,
  PutSignal = 18,
  Signal = 19,
  WaitSignal = 20,
  CommInitRank = 32,
  CommInitAll = 33,
  CommInitRankScalable = 34,
  CommSplit = 35,
  CommShrink = 36,
  CommGrow = 37,
  CommWindowRegister = 38,
  CommFinalize = 39,
  CommDestroy = 40,
  CommAbort = 41,
  CommRevoke = 42,
  DevCommCreate = 43,
  CommSuspend = 44,
  CommResume = 45,
  // Any call in which a thread waits for other ranks outside NCCL.
  Gloo = 48,
  Mpi = 49,
  Store = 50,
  PaddleStore = 51,
  Launcher = 63,  // no call: the origin of the membership that stands for a launcher's job
};

// Operations take positions in a channel: one per communicator and flow, and for Send and Recv per peer.
enum class Flow : uint8_t {
  Collective = 0,
  Send = 1,
  Recv = 2,
  OneSided = 3,  // nothing on the peer pairs with these
  Creation = 4,  // this and the flows below wait on the host and launch nothing
  Split = 5,
  Window = 6,  // and the other calls in which all members set memory up together
  Teardown = 7,
  Outside = 8,  // waits in other libraries, which take no positions
};

constexpr bool on_host(Flow flow) noexcept { return flow >= Flow::Creation; }
constexpr bool has_peer(Flow flow) noexcept { return flow == Flow::Send || flow == Flow::Recv; }

// Every reduction from ncclRedOpCreate* is stored as this, because its handle differs by rank.
constexpr uint8_t kUserReduction = 5;

// Stands for a reduction, a type with its count, or a root that a snapshot's source lacks, and for
// the type of an operation whose counts differ by rank.
constexpr uint8_t kUnrecorded = 0xff;
constexpr int32_t kUnrecordedRoot = INT32_MIN;

// Types that NCCL lacks are numbered from here, well above its own. The last is a type that is not known, of
// which the count is.
enum OtherType : uint8_t { kBool = 64, kInt16, kUint16, kComplex64, kComplex128, kElements };

struct Arguments {
  uint64_t count = 0;
  int32_t peer = 0;  // the root or the peer, as a rank in the communicator; for a split, the colour
  Call call = Call::Unknown;
  uint8_t type = 0;  // ncclDataType_t, or an OtherType
  uint8_t reduction = 0;
  uint8_t unused = 0;
};

// What a plugin of Paddle's returned is stored as this plus its C_Status.
constexpr uint8_t kPluginResults = 16;

struct CallTraits {
  std::string_view name;
  Flow flow = Flow::Collective;
  bool reduces = false;
  bool rooted = false;
  bool expands = false;  // into sends and receives, which a peer may pair with explicit ones
};

const CallTraits& traits(Call call) noexcept;
std::string type_name(uint8_t type);
std::string reduction_name(uint8_t reduction);
uint64_t bytes(const Arguments& arguments) noexcept;

// Equal for two operations exactly when NCCL allows them to meet. A send and its receive are equal.
uint64_t signature(const Arguments& arguments) noexcept;

}  // namespace hangtrace
