// Where an export goes. It holds what dumps hold, so only its owner can read it, and it appears whole or not
// at all. Everything here throws Refusal if it cannot write.
#pragma once

#include <string>
#include <string_view>

namespace hangtrace::inspector {

// Replaces a file that is there. "-" is standard output; that, a pipe or a device is written in place.
void write_output_file(const std::string& path, std::string_view bytes);

// Fills a hidden folder beside `path`, which is removed unless it is committed. `path` must be new or empty.
class OutputFolder {
 public:
  explicit OutputFolder(std::string path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // The name may begin with one folder.
  void add(const std::string& name, std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string target_;
  std::string draft_;  // empty once it is committed
};

}  // namespace hangtrace::inspector
