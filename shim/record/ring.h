// The host's ring of operations, and the table of shapes that outlives it.
#pragma once

#include "shim/record/channel_writer.h"
#include "shim/record/request.h"

namespace hangtrace {

// Thread-safe and lock-free.
class Ring {
 public:
  explicit Ring(live::View view) : view_(view) {}

  // Returns the operation's id, or 0 if the ring holds nothing but unfinished operations. A `launch` of 0
  // becomes that id.
  uint64_t append(live::OperationRecord::Fields fields, bool unopened = false) noexcept;
  // Does nothing if the operation has left the ring.
  void set_phase(uint64_t id, live::Phase phase, Result result, uint64_t now) noexcept;
  // Flags a communicator's unfinished operations before the abort makes their closing marks fire. Returns
  // whether it had any.
  bool abort(uint16_t communicator) noexcept;
  void undo_abort(uint16_t communicator) noexcept;

  // Returns the shape's index, or live::kNone if there is no room. A captured shape is never displaced.
  uint16_t intern_shape(const ChannelWriter& channel, const Arguments& arguments, uint32_t site,
                        uint64_t position, bool captured) noexcept;

 private:
  [[nodiscard]] bool is_unfinished(const live::OperationRecord& record, uint64_t stamp) const noexcept;
  [[nodiscard]] bool belongs(const live::OperationRecord::Fields& fields,
                             uint16_t communicator) const noexcept;

  live::View view_;
  std::atomic<uint64_t> full_until_{0};
};

}  // namespace hangtrace
