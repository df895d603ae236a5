// HANGTRACE_DIR.
#pragma once

#include <string>

#include "dump/exchange/exchange.h"

namespace hangtrace {

// For one thread. Any call may block for as long as the file system does, and sets errno. No descriptor is
// kept between calls, because the job may close any.
class Folder {
 public:
  // An empty `path` is the default, which must be private. `loss` ends the warning that the first failure
  // to write gets.
  Folder(const std::string& path, Warn warn, std::string_view loss);

  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] std::optional<std::vector<std::string>> list() const;
  [[nodiscard]] Descriptor open(const std::string& name) const;
  // Fails if the name is taken.
  [[nodiscard]] Descriptor create(const std::string& name) const;
  // Readers see the old bytes or the new, never a mixture.
  bool write(const std::string& name, std::string_view bytes);
  bool write(const std::string& name, const Encoding& dump);
  void remove(const std::string& name) const;

 private:
  bool replace(const std::string& name, const std::function<bool(const Descriptor&)>& fill);
  // Calls `act` with the folder and the prefix that a name takes in openat. A shared file system charges for
  // each call with a path, so only the default folder is opened first, to see that it is private.
  template <class Act>
  auto inside(bool create, Act act) const;
  [[nodiscard]] bool make_parents() const;

  bool is_default_;
  std::string path_;
  std::string draft_;
  Warn warn_;
  std::string loss_;
  bool warned_ = false;
};

}  // namespace hangtrace
