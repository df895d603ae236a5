// What a command's processes loaded, from the dynamic loader's own log.
// These block as the file system does, and throw std::filesystem's errors.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace hangtrace::inspector::doctor {

struct Loaded {
  std::vector<std::string> programs;  // as they were named, the first process's first
  std::set<std::string> libraries;
};

// Has the processes that this one starts write such logs into the folder.
void log_loading_into(const std::filesystem::path& folder);
// Reads the logs, and removes them.
Loaded read_loading_logs(const std::filesystem::path& folder);

// Whether a program or library has NCCL's own code inside it.
bool contains_nccl(const std::filesystem::path& file);

}  // namespace hangtrace::inspector::doctor
