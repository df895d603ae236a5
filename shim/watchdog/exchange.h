// Where ranks meet: named pieces of bytes in HANGTRACE_DIR.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/format/codec.h"

namespace hangtrace {

// For one thread. Any call may block for as long as the file system does. The first failure to write gets
// a warning, and every call tries afresh.
class Exchange {
 public:
  // An empty `folder` is the default, which must be private.
  explicit Exchange(const std::string& folder);

  [[nodiscard]] const std::string& where() const noexcept { return path_; }
  // Readers see the old bytes or the new, never a mixture.
  bool put(const std::string& name, std::string_view bytes);
  // True for only one of all who ask for the name.
  bool claim(const std::string& name);
  std::optional<std::string> get(const std::string& name);
  std::optional<Snapshot> get_dump(const std::string& name, Want want);
  std::vector<std::string> list();
  void remove(const std::string& name);

 private:
  [[nodiscard]] Descriptor open_folder(bool create) const;
  [[nodiscard]] Descriptor open_file(const std::string& name) const;

  bool is_default_;
  std::string path_;
  std::string temporary_;
  bool warned_ = false;
};

}  // namespace hangtrace
