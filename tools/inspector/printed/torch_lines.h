// The lines of PyTorch's watchdog and of torchrun, from 2.1 to 2.11.
#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "tools/inspector/printed/text.h"

namespace hangtrace::printed {

struct TorchEvent {
  enum class Kind : uint8_t {
    Timeout,
    Error,    // from NCCL
    Status,   // a group's last enqueued and completed work
    Failure,  // torchrun has noticed one on its node
    Exit,     // an entry of its table
  };

  Kind kind = Kind::Timeout;
  bool echo = false;  // a later message quotes it
  bool is_default = false;
  uint8_t error = 0;
  int32_t rank = -1;   // global, if the line says
  int32_t place = -1;  // in the group
  Moment moment;
  std::string group;  // its name on all ranks; empty if the line does not say
  std::string description;
  uint64_t position = 0;  // of the work that failed, or 0
  Arguments arguments{.type = kUnrecorded};
  Duration waited{};
  uint64_t enqueued = 0;
  uint64_t completed = 0;
  std::shared_ptr<const Stack> site;
  std::string host;  // the rest is of an Exit
  uint32_t pid = 0;
  uint32_t signal = 0;
};

// It keeps each event once, and only the newest of very many.
class TorchLines {
 public:
  static bool may_want(std::string_view line) {
    return has(line, "NCCL") || has(line, "  : ") || has(line, "(exitcode: ");
  }
  [[nodiscard]] bool expects_more() const noexcept { return stack_owner_.has_value(); }

  void read(std::string_view line);
  std::deque<TorchEvent> finish() &&;

 private:
  void add(TorchEvent event);
  bool read_frame(std::string_view line);
  void read_table(std::string_view line);

  std::deque<TorchEvent> events_;
  std::unordered_set<uint64_t> seen_;
  std::optional<int32_t> stack_owner_;  // the rank whose frames are being read
  Stack stack_;
  std::unordered_map<uint64_t, std::shared_ptr<const Stack>> sites_;
  TorchEvent entry_;  // of the table
  int entry_lines_ = 0;
};

}  // namespace hangtrace::printed
