// Loads dumps and logs for the inspector.
#pragma once

#include <deque>
#include <filesystem>
#include <span>

#include "dump/analysis/report.h"

namespace hangtrace::cli {

class Evidence {
 public:
  // Reads files and folders, and the live files that their processes left on this machine. Throws Refusal
  // if a path does not exist or nothing can be read.
  explicit Evidence(std::span<const std::string> paths);

  // One report per job, oldest first, valid while this object is. The newest is made with as much detail
  // as is useful, or with every rank's stacks.
  std::vector<Report> judge(bool all_stacks);
  // "PATH: why" for each file that could not be read.
  [[nodiscard]] const std::vector<std::string>& skipped() const noexcept { return skipped_; }

 private:
  struct Source {
    Snapshot snapshot;
    std::string path;  // empty for a live file that was found by its process
    bool live = false;
  };

  void add_path(const std::filesystem::path& path);
  void add_file(const std::string& path);
  void add_log(const std::string& path);
  void add_live_files();
  void forget_outdated();
  [[nodiscard]] std::vector<Report> with_lost_waits(std::vector<Report> reports) const;
  void load_detail(Source& source);

  std::deque<Source> sources_;
  std::vector<std::string> skipped_;
  bool lost_a_wait_ = false;
};

}  // namespace hangtrace::cli
