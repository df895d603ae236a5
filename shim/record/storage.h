// The memory that this process records into.
#pragma once

#include "dump/base/files.h"
#include "dump/live/layout.h"
#include "dump/settings.h"

namespace hangtrace {

// A locked file on tmpfs, which outlives SIGKILL, or else anonymous memory. A forked child has neither.
class Storage {
 public:
  // Throws std::bad_alloc if there is no memory of either kind.
  explicit Storage(const Settings& settings);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  // It runs only if tracing fails to start.
  ~Storage() { remove_file(); }

  [[nodiscard]] live::View view() const noexcept { return view_; }
  // For a clean end, once a dump says all that the file does. The memory stays usable.
  void remove_file() const noexcept;

 private:
  std::string map_file(uint64_t instance, size_t size);

  Mapping mapping_;
  live::View view_;
  std::string name_;
};

// Bounds the live files of vanished processes in size and age, keeping those that died last.
void sweep_leftovers();

}  // namespace hangtrace
