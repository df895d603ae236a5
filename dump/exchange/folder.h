// HANGTRACE_DIR.
#pragma once

#include <string>

#include "dump/exchange/exchange.h"

namespace hangtrace {

// For one thread. Any call may block for as long as the file system does. No descriptor is kept between
// calls, because the job may close any.
class Folder {
 public:
  // An empty `path` is the default, which must be private. `loss` ends the warning that the first failure
  // to write gets.
  Folder(const std::string& path, Warn warn, std::string_view loss);

  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  // Sets errno.
  [[nodiscard]] Descriptor open(bool create) const;
  // Readers see the old bytes or the new, never a mixture.
  bool write(const std::string& name, std::string_view bytes);

 private:
  bool is_default_;
  std::string path_;
  std::string draft_;
  Warn warn_;
  std::string loss_;
  bool warned_ = false;
};

}  // namespace hangtrace
