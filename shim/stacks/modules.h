// The executable and libraries that are loaded into this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hangtrace {

struct LoadedModule {
  // Of its code alone, because other modules may lie between that and its data.
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t bias = 0;  // what the loader added to the file's addresses
  std::string path;
  std::string build_id;  // hexadecimal
};

// Asks the loader, and so may wait behind dlopen: for the job's own threads, not the watchdog.
std::optional<LoadedModule> find_loaded_module(uint64_t address);

// The GNU build id in the contents of a PT_NOTE segment, or nothing.
std::string find_build_id(std::string_view notes);

}  // namespace hangtrace
