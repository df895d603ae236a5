// Descriptors, mappings and files. Safe from any thread; a call that touches a file blocks for as long as its
// file system does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hangtrace {

class Descriptor {
 public:
  // Takes a new descriptor, or -1. One that got the number of a closed standard stream is given another,
  // since the process may still write to that stream, or open it again.
  explicit Descriptor(int number = -1) noexcept;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }
  [[nodiscard]] int release() noexcept { return std::exchange(number_, -1); }
  // For a file that was written: NFS reports a full disk or quota only here. Sets errno.
  [[nodiscard]] bool close() noexcept;

 private:
  int number_;
};

class Mapping {
 public:
  Mapping() = default;
  // Takes what mmap returned, MAP_FAILED included.
  Mapping(void* address, size_t size) noexcept;
  Mapping(Mapping&& other) noexcept : address_(std::exchange(other.address_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(address_, other.address_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] void* get() const noexcept { return address_; }
  explicit operator bool() const noexcept { return address_ != nullptr; }
  // The memory stays mapped for good.
  void* release() noexcept { return std::exchange(address_, nullptr); }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

// Reads from the descriptor's position until `bytes` holds `limit` bytes or the file ends. Sets errno.
bool read_up_to(const Descriptor& file, size_t limit, std::string& bytes);
std::optional<std::string> read_file(const std::string& path, size_t limit);
// Where a non-blocking descriptor is full, it waits that long for room each time; -1 is without a bound.
bool write_all(int descriptor, std::string_view bytes, int patience_ms = -1);
// The names in a folder. Sets errno.
std::optional<std::vector<std::string>> list_folder(const Descriptor& folder);

// Opens a folder that only this user can reach, refusing a symbolic link and anyone else's. Sets errno.
Descriptor open_private_folder(const std::string& path, bool create);

// These follow no link, and set errno. A new file is for its owner alone.
Descriptor open_at(int folder, const std::string& name);
Descriptor create_at(int folder, const std::string& name);
inline Descriptor open_in(const Descriptor& folder, const std::string& name) {
  return folder ? open_at(folder.get(), name) : Descriptor();
}

// The path as it is meant now: the job may change its working directory later.
std::string absolute_path(const std::string& path);

// Where execvp would look for a program, given a value of PATH.
std::vector<std::string> program_paths(const std::string& program, std::string_view search);

}  // namespace hangtrace
