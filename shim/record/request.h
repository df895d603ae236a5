// What a source of calls, such as NCCL's wrappers, tells the recorder. It names no type of any library.
#pragma once

#include <optional>
#include <span>

#include "dump/format/call.h"

namespace hangtrace {

namespace device {
struct Plugin;
}

using Handle = void*;  // the library's name for a communicator

// Which children of a communicator share its resources, and so end when any of the family is aborted.
struct Sharing {
  bool splits = false;
  bool shrinks = false;
};

// What the recorder asks of a library apart from its calls. These run on the job's threads, inside a wrapper.
struct CallSource {
  struct Description {
    uint32_t version = 0;
    bool has_marks = false;
    std::string_view settings_prefix;  // of the library's variables
    std::string_view device_type;      // these two if its devices are not CUDA's
    const device::Plugin* plugin = nullptr;
    const char* last_error = nullptr;  // where it keeps the text of its last warning
  };
  struct Place {
    int size = 0;
    int rank = 0;
  };

  // Asked once, before the first communicator. If the library cannot be traced, it warns and gives nothing.
  std::optional<Description> (*describe)();
  // Whether every communicator is made from one and the same id.
  bool (*reuses_ids)();
  size_t reused_id_size;  // the rest of such an id may be anything
  // What a communicator does that was configured so, given the library's variables.
  Sharing (*sharing_in_effect)(Sharing configured);
  // Of a communicator that is ready.
  std::optional<Place> (*place_of)(Handle);
  std::optional<int> (*device_of)(Handle);
};

struct Request {
  // A Poll asks how a communicator's work in the background is doing, and its Result is the answer.
  enum class Action : uint8_t { Operation, Create, GroupStart, GroupEnd, GroupDiscard, Poll };

  Action action = Action::Operation;
  Arguments arguments;
  Handle communicator = nullptr;  // for Create, the parent
  void* stream = nullptr;

  // The rest is for Create.
  Handle* created = nullptr;
  int size = 0;
  int rank = 0;
  std::span<const char> unique_id;
  std::span<const int> list;       // the devices of InitAll, or the ranks that Shrink excludes
  std::optional<Sharing> sharing;  // if the call has a configuration
  const char* name = nullptr;      // from that configuration; it may dangle
  bool aborts_parent = false;
  bool stays_out = false;  // it takes part in a split, and joins none of the parts
  const CallSource* source = nullptr;
};

struct Result {
  // A call that is Rejected has had no effect. A Poll that itself went wrong has NoAnswer.
  enum class Status : uint8_t { Done, InProgress, Rejected, Failed, NoAnswer };

  Status status = Status::Done;
  uint8_t code = 0;  // the library's own, for reports

  [[nodiscard]] bool in_progress() const noexcept { return status == Status::InProgress; }
  [[nodiscard]] bool rejected() const noexcept { return status == Status::Rejected; }
  [[nodiscard]] bool is_error() const noexcept { return rejected() || status == Status::Failed; }
};

// Where a wrapper was called from.
struct Caller {
  uintptr_t return_address = 0;
  uintptr_t frame = 0;  // the wrapper's own
};

}  // namespace hangtrace
