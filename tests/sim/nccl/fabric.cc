#include "tests/sim/nccl/fabric.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>
#include <random>
#include <system_error>

#include "tests/sim/environment.h"

namespace hangtrace::sim::nccl {
namespace {

constexpr auto kTopics = static_cast<size_t>(Topic::kCount);
constexpr timespec kLongestSleep{.tv_sec = 0, .tv_nsec = 20'000'000};

void* map_file(const std::string& path, size_t bytes) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  void* memory = MAP_FAILED;
  if (file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0) {
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  const int error = errno;
  if (file >= 0) close(file);
  if (memory == MAP_FAILED) throw std::system_error(error, std::generic_category(), path);
  return memory;
}

}  // namespace

struct Fabric::Header {
  std::atomic<uint64_t> joined;
  std::atomic<uint64_t> identity;
  std::atomic<uint32_t> bell;
  std::atomic<uint32_t> sleepers;
};

Fabric::Fabric(uint64_t key, int ranks) : ranks_(ranks) {
  const std::string path = text_setting("SIM_DIR", text_setting("TMPDIR", "/tmp")) + "/sim-nccl-" +
                           std::to_string(key) + "-" + std::to_string(ranks);
  bytes_ = sizeof(Header) + kTopics * ranks_ * sizeof(Board) + ranks_ * ranks_ * sizeof(Pipe);
  header_ = static_cast<Header*>(map_file(path, bytes_));
  boards_ = reinterpret_cast<Board*>(header_ + 1);
  pipes_ = reinterpret_cast<Pipe*>(boards_ + kTopics * ranks_);
  if (++header_->joined == ranks_) {
    // The name goes before any rank can move on, so the same key may be used again at once.
    unlink(path.c_str());
    header_->identity = random_key() | 1U;
    ring();
  }
}

Fabric::~Fabric() { munmap(header_, bytes_); }

uint64_t Fabric::identity() const { return header_->identity; }

Board& Fabric::board(Topic topic, int rank) const {
  return boards_[static_cast<size_t>(topic) * ranks_ + rank];
}

Pipe& Fabric::pipe(int from, int to) const { return pipes_[from * ranks_ + to]; }

bool Fabric::all_posted(Topic topic, uint64_t round) const {
  for (int rank = 0; rank < static_cast<int>(ranks_); ++rank) {
    if (board(topic, rank).posted < round) return false;
  }
  return true;
}

void Fabric::ring() const {
  ++header_->bell;
  if (header_->sleepers > 0) syscall(SYS_futex, &header_->bell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Fabric::wait_until(const std::function<bool()>& done) const {
  for (uint32_t heard = header_->bell; !done(); heard = header_->bell) {
    ++header_->sleepers;
    syscall(SYS_futex, &header_->bell, FUTEX_WAIT, heard, &kLongestSleep, nullptr, 0);
    --header_->sleepers;
  }
}

uint64_t random_key() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

uint64_t key_of(const std::string& text) { return std::hash<std::string>()(text); }

}  // namespace hangtrace::sim::nccl
