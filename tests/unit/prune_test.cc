#include "shim/watchdog/prune.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <thread>

#include "dump/format/codec.h"
#include "tests/unit/scratch.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
namespace fs = std::filesystem;

constexpr uint32_t kNoSuchProcess = 1U << 30;
constexpr FolderBounds kNoRoom{.files = 0};

enum class End : uint8_t { Clean, Failed, Reported, Killed, NotSeen };

class Prune : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& bytes, Duration age) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    fs::last_write_time(folder_ / name, fs::file_time_type::clock::now() - age);
  }

  static uint64_t id_of(const std::string& job) { return hash_bytes(job.data(), job.size()); }

  void add_rank(const std::string& job, int32_t rank, End end, Duration age, uint32_t pid = kNoSuchProcess) {
    Snapshot snapshot{
        .instance = combine(id_of(job), static_cast<uint64_t>(rank)),
        .pid = pid,
        .timeout = 60s,
        .exited = end <= End::Reported,
        .exit_status = end == End::Failed ? 1 : 0,
        .gone = end == End::Killed,
        .memberships = {{.id = id_of(job), .size = 2, .rank = rank, .state = MemberState::Ready}}};
    const std::string stem = fmt::format("{}-{}", job, rank);
    write(stem + ".dump", encode(snapshot), age);
    snapshot.round = 1;
    if (end == End::Reported) write(stem + ".hang", encode(snapshot), age);
  }

  // The second rank decides how the job ended.
  void add_job(const std::string& job, End end, Duration age) {
    add_rank(job, 0, End::Clean, age);
    add_rank(job, 1, end, age);
  }

  // Returns the names that are left, with a whole job's as one.
  [[nodiscard]] std::set<std::string> prune(const FolderBounds& bounds) const {
    prune_folder(folder_.path(), bounds);
    std::set<std::string> left;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_.path())) {
      const std::string name = entry.path().filename();
      const std::string job = name.substr(0, name.find('-'));
      const bool whole = fs::exists(folder_ / (job + "-0.dump")) && fs::exists(folder_ / (job + "-1.dump"));
      left.insert(whole ? job : name);
    }
    return left;
  }

  Scratch folder_;
};

TEST_F(Prune, LeavesAFolderWithinItsBoundsAlone) {
  add_job("a", End::Clean, 24h);
  add_job("b", End::Clean, 1h);
  EXPECT_THAT(prune({.files = 4}), ElementsAre("a", "b"));
}

TEST_F(Prune, TakesCleanJobsFirstAndOldOnesBeforeNew) {
  add_job("failed", End::Failed, 9h);
  add_job("reported", End::Reported, 8h);
  add_job("killed", End::Killed, 7h);
  add_job("old", End::Clean, 3h);
  add_job("older", End::Clean, 4h);
  add_job("new", End::Clean, 1s);
  EXPECT_THAT(prune({.files = 12}), ElementsAre("failed", "killed", "new", "reported"));
  EXPECT_THAT(prune({.files = 8}), ElementsAre("killed", "reported"));
}

TEST_F(Prune, CountsBytes) {
  add_job("a", End::Clean, 3h);
  add_job("b", End::Clean, 2h);
  const uint64_t each = fs::file_size(folder_ / "a-0.dump");
  EXPECT_THAT(prune({.bytes = 5 * each}), ElementsAre("a", "b"));
  EXPECT_THAT(prune({.bytes = 3 * each}), ElementsAre("b"));
}

TEST_F(Prune, KeepsTheNewestTroubledJobUntilItIsTooOld) {
  add_job("a", End::Reported, 3h);
  add_job("b", End::Reported, 2h);
  add_job("c", End::Clean, 1h);
  EXPECT_THAT(prune(kNoRoom), ElementsAre("b"));
  EXPECT_THAT(prune({.age = 1h}), IsEmpty());
}

TEST_F(Prune, KeepsAllOfAJobWithOneFreshHeartbeat) {
  add_rank("running", 0, End::Clean, 1000h);
  add_rank("running", 1, End::NotSeen, 5s);
  add_job("vanished", End::NotSeen, 1000h);
  EXPECT_THAT(prune(kNoRoom), ElementsAre("running"));
}

TEST_F(Prune, DoesNotTakeALaterProcessWithTheSameIdForTheWriter) {
  add_rank("a", 0, End::NotSeen, 1000h, static_cast<uint32_t>(getpid()));
  EXPECT_THAT(prune({}), IsEmpty());
}

TEST_F(Prune, KeepsASilentProcessThatHasNoLiveFileButExists) {
  add_rank("frozen", 0, End::NotSeen, 0s, static_cast<uint32_t>(getpid()));
  add_rank("vanished", 0, End::NotSeen, 0s);
  EXPECT_THAT(prune({.age = 0s, .doubt = 0s}), ElementsAre("frozen-0.dump"));
}

TEST_F(Prune, TakesNotesWithTheirJobAndStaleOnesAlone) {
  const std::string needed = fmt::format("{:016x}.notice", id_of("running"));
  add_job("running", End::NotSeen, 1s);
  write(needed, "", 1000h);
  add_job("ended", End::Clean, 1s);
  write(fmt::format("{:016x}.notice", id_of("ended")), "", 1s);
  write(fmt::format("{:016x}-1.claim", combine(id_of("ended"), 0)), "", 1s);
  for (const char* name : {"00aa.notice", "00aa-1.claim", ".00aa.tmp", "damaged.dump"}) write(name, "x", 2h);
  write(".00bb.tmp", "x", 1s);
  EXPECT_THAT(prune(kNoRoom), testing::UnorderedElementsAre("running", needed, ".00bb.tmp"));
}

TEST_F(Prune, TouchesNothingThatIsNotItsOwn) {
  write("notes.txt", "x", 1000h);
  fs::create_directory(folder_ / "folder.dump");
  fs::create_symlink("notes.txt", folder_ / "link.dump");
  EXPECT_THAT(prune({.files = 0, .age = 0s, .doubt = 0s}),
              ElementsAre("folder.dump", "link.dump", "notes.txt"));
}

TEST_F(Prune, LeavesTheWorkToWhoeverIsAtIt) {
  add_job("a", End::Clean, 1h);
  {
    const Descriptor other = open_private_folder(folder_.path(), false);
    ASSERT_EQ(flock(other.get(), LOCK_EX), 0);
    EXPECT_THAT(prune(kNoRoom), ElementsAre("a"));
  }
  EXPECT_THAT(prune(kNoRoom), IsEmpty());
}

TEST_F(Prune, ManyAtOnceTakeNoMoreThanOneWould) {
  for (int job = 0; job < 100; ++job) add_job(fmt::format("job{}", job), End::Clean, job * 1min);
  const FolderBounds bounds{.files = 8};
  {
    std::vector<std::jthread> ranks(8);
    for (std::jthread& rank : ranks) rank = std::jthread([&] { prune_folder(folder_.path(), bounds); });
  }
  EXPECT_THAT(prune({}), ElementsAre("job0", "job1", "job2"));
}

}  // namespace
}  // namespace hangtrace
