// What NCCL's RAS says of a job, as `ncclras` prints it.
#pragma once

#include <array>
#include <map>
#include <set>

#include "tools/inspector/printed/accounts.h"
#include "tools/inspector/printed/text.h"

namespace hangtrace::printed {

constexpr std::array kRasCalls{Call::Broadcast, Call::Reduce, Call::AllGather, Call::ReduceScatter,
                               Call::AllReduce};
// The last is for a release that does not count them apart.
using RasCounts = std::array<uint64_t, kRasCalls.size() + 1>;

inline size_t ras_index(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kRasCalls, name, [](Call call) { return traits(call).name; }) -
                             kRasCalls.begin());
}

struct RasMember {
  std::string host;
  uint32_t pid = 0;  // 0 if it is not named
  int32_t device = -1;
  Account::Fate fate = Account::Fate::Alive;
  bool counted = true;
  uint8_t error = 0;
  RasCounts counts{};  // of collectives launched; text leaves out those that are equal on all members
};

struct RasCommunicator {
  uint64_t id = 0;
  int32_t size = 0;
  std::map<int32_t, RasMember> named;  // by place
  std::optional<RasMember> unnamed;    // in text, stands for all the others
};

struct RasStatus {
  bool is_text = false;
  int32_t ranks = 0;  // of text
  uint32_t version = 0;
  Moment moment;
  std::vector<RasCommunicator> communicators;
};

// These two keep the last status in their input.
class RasText {
 public:
  static bool may_want(std::string_view line) { return has(line, "in group  per comm"); }
  [[nodiscard]] bool expects_more() const noexcept { return lines_left_ > 0; }

  void read(std::string_view line);
  std::optional<RasStatus> finish() &&;

 private:
  enum class Section : uint8_t { Groups, Other, Dead, Silent, Errors, States, Counts };
  struct Tally {
    uint64_t launched = 0;
    uint64_t ranks = 0;
  };

  void read_group(std::string_view line);
  void read_heading(std::string_view line);
  void read_member(std::string_view line);
  void end_section();

  std::optional<RasStatus> status_;
  int lines_left_ = 0;  // that say nothing, before the status is taken to be over
  Section section_ = Section::Other;
  std::vector<int32_t> sizes_;  // by group
  std::set<std::pair<std::string, uint32_t>> dead_;
  std::optional<size_t> current_;  // the communicator
  size_t call_ = 0;
  uint8_t error_ = 0;           // of the ranks that follow
  std::vector<Tally> tallies_;  // of ranks that have not been named, in this section
  std::set<int32_t> listed_;
};

// NCCL 2.28 leaves a comma out where a rank is missing, so a JSON parser would refuse just the telling cases.
class RasJson {
 public:
  static bool may_want(std::string_view line) { return has(line, "nccl_version"); }
  [[nodiscard]] bool expects_more() const noexcept { return !objects_.empty(); }

  void read(std::string_view line);
  std::optional<RasStatus> finish() && { return std::move(status_); }

 private:
  using Object = std::map<std::string, std::string, std::less<>>;

  void close_object();

  std::optional<RasStatus> status_;
  RasStatus next_;
  RasCommunicator communicator_;
  std::vector<Object> objects_;  // those that are open; a member's parts go into the member
  size_t depth_ = 0;
  size_t members_ = 0;
};

// Throws FormatError if it has too many members.
std::vector<Snapshot> snapshots_of(const RasStatus& status, uint64_t salt);

}  // namespace hangtrace::printed
