// The calls that NCCL launches together: a group, or one call outside any.
#pragma once

#include "shim/record/records.h"

namespace hangtrace {

// How a batch comes to be finished, which decides what of the job's may still be touched.
struct Completion {
  enum class Kind : uint8_t {
    InsideCall,
    Polled,    // NCCL has just told the job that the work is complete
    NextCall,  // the job never asked, and may have destroyed the streams since
  };
  Kind kind = Kind::InsideCall;
  std::optional<void*> stream;  // the next call's, which therefore still exists
};

// Every recorded call takes this one path: add, begin, NCCL, finish. Its vectors keep their capacity, so a
// thread that reuses one batch does not allocate.
class Batch {
 public:
  explicit Batch(Records& records, uint32_t thread) : records_(&records), thread_(thread) {}

  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
  void add(const Request& request, Communicator* communicator, uint32_t site, bool in_group);
  // Tells the batch how NCCL took the call that was just added to a group.
  void added(Result result);

  // Records the operations and places the opening marks.
  void begin();
  // Whether NCCL goes on in the background after returning `result`.
  [[nodiscard]] bool continues(Result result);
  // Lets `hold` copy the work, to finish it later, and leaves this batch empty.
  template <class Hold>
  void defer(Result result, Hold hold) {
    note_in_progress(result);
    hold(*this);
    clear();
  }
  // Places the closing marks, and leaves the batch empty.
  void finish(Result result, const Completion& completion = {});
  [[nodiscard]] bool awaits_a_handle() const noexcept;
  // For a group that launches nothing.
  void discard();

  // Parents too, since a job asks the parent whether a shrink is complete.
  template <class Visit>
  void each_communicator(Visit visit) const {
    for (const Entry& entry : entries_) visit(*entry.communicator);
    for (Communicator* communicator : claimed_) visit(*communicator);
  }

 private:
  struct Entry {
    Arguments arguments;
    Communicator* communicator = nullptr;
    ChannelWriter* channel = nullptr;
    device::Stream stream = nullptr;
    uint32_t site = 0;
    uint16_t bracket = live::kNone;
    uint16_t shape = live::kNone;
    uint64_t position = 0;
    uint64_t id = 0;
  };

  // The marks on one stream.
  struct Bracket {
    device::Gpu* gpu = nullptr;
    device::Stream stream = nullptr;
    device::Lane* lane = nullptr;  // null while capturing, or if there is none to be had
    uint64_t lane_launch = 0;
    bool capturing = false;
    bool counts = false;
    bool is_small = false;
    bool unopened = false;
  };

  bool claim(Communicator& communicator);
  void push(const Arguments& arguments, Communicator& communicator, void* stream, uint32_t site,
            bool in_group);
  void assign_bracket(Entry& entry);
  [[nodiscard]] bool is_small() const noexcept;
  void thin();
  void record(Entry& entry, uint64_t now);
  [[nodiscard]] static bool can_close(const Bracket& bracket, const Completion& completion) noexcept;
  void place_marks(bool closing, uint64_t now, const Completion& completion);
  void settle(const Entry& entry, Result result, uint64_t now);
  void note_in_progress(Result result) noexcept;
  void lose_count(size_t bracket) noexcept;
  void clear() noexcept;

  Records* records_;
  uint32_t thread_;
  uint64_t launch_ = 0;
  std::vector<Entry> entries_;
  std::vector<Creation> creations_;
  std::vector<Bracket> brackets_;
  std::vector<Communicator*> claimed_;
  std::vector<device::Counted> counted_;
  size_t entries_before_ = 0;  // the last call that was added
  size_t creations_before_ = 0;
};

}  // namespace hangtrace
