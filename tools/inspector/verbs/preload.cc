#include "tools/inspector/verbs/preload.h"

#include <algorithm>
#include <cstring>

#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {

namespace fs = std::filesystem;

fs::path find_library() {
  const fs::path top = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const char* folder : {"lib", "shim"}) {
    fs::path library = top / folder / "libhangtrace.so";
    if (!fs::exists(library)) continue;
    if (library.native().find_first_of(" :") != std::string::npos)
      throw Refusal("LD_PRELOAD cannot name a path with a space or a colon: " + library.string());
    return library;
  }
  throw Refusal("cannot find " + (top / "lib/libhangtrace.so").string());
}

// It goes last, because a preloaded sanitizer has to be first. AddressSanitizer as a linked library stops the
// program if anything is preloaded before it, in case that replaces malloc, which this library does not.
void add_to_preload(const fs::path& library) {
  const char* options = std::getenv("ASAN_OPTIONS");
  if (options == nullptr || std::strstr(options, "verify_asan_link_order") == nullptr) {
    const std::string rest = options != nullptr && *options != 0 ? std::string(":") + options : "";
    setenv("ASAN_OPTIONS", ("verify_asan_link_order=0" + rest).c_str(), 1);
  }
  const char* value = std::getenv("LD_PRELOAD");
  const std::string list = value != nullptr ? value : "";
  if (list.find("libhangtrace.so") != std::string::npos) return;
  setenv("LD_PRELOAD", (list.empty() ? library.string() : list + ":" + library.string()).c_str(), 1);
}

std::span<char* const> take_command(std::string_view verb, std::span<char* const>& arguments) {
  if (arguments.size() < 2 || arguments[1] != verb) return {};
  const auto end = std::find_if(arguments.begin() + 2, arguments.end(),
                                [](std::string_view word) { return word == "--" || !word.starts_with('-'); });
  if (end == arguments.end()) return {};
  const std::span<char* const> command(std::string_view(*end) == "--" ? end + 1 : end, arguments.end());
  arguments = {arguments.begin(), end};
  return command;
}

}  // namespace hangtrace::inspector
