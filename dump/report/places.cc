#include "dump/report/places.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "dump/analysis/history.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

bool is_library_path(std::string_view path) {
  return contains_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3",
                             "<frozen ", "/usr/include/", "/include/c++/"});
}

bool is_library_module(std::string_view path) {
  constexpr std::string_view kSystem[] = {
      "libc.",   "libc-",  "libpthread", "libstdc++",    "libgcc",   "libm.",  "ld-",    "libcuda", "libnccl",
      "librccl", "libffi", "libpython",  "libhangtrace", "libtorch", "libc10", "libmpi", "[vdso]"};
  const std::string_view name = base_name(path);
  return is_library_path(path) ||
         std::ranges::any_of(kSystem, [&](std::string_view start) { return name.starts_with(start); });
}

// Without parameters and template arguments, which would fill the screen.
std::string short_name(const std::string& function) {
  constexpr size_t kMaxMangled = 1024;
  if (!function.starts_with("_Z") || function.size() > kMaxMangled) return function;
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(function.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!full) return function;
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  for (std::string_view rest = full.get(); !rest.empty(); rest.remove_prefix(1)) {
    while (rest.size() > kAnonymous.size() && rest.starts_with(kAnonymous))
      rest.remove_prefix(kAnonymous.size());
    const bool symbol = name.ends_with("operator") || name.ends_with("operator(");
    if (!symbol && (rest[0] == '<' || rest[0] == '(')) ++depth;
    if (depth == 0) name += rest[0];
    if (depth > 0 && (rest[0] == '>' || rest[0] == ')')) --depth;
  }
  return name;
}

}  // namespace

std::string frame_text(const Detail& detail, const Frame& frame) {
  std::string place;
  if (!frame.file.empty()) {
    place = fmt::format("{}:{}", base_name(frame.file), frame.line);
  } else if (frame.module != 0) {
    place = fmt::format("{}+{:#x}", base_name(detail.modules[frame.module - 1].path), frame.offset);
  } else {
    place = fmt::format("{:#x}", frame.offset);
  }
  return printable(frame.function.empty() ? place : place + " in " + short_name(frame.function));
}

const Frame* users_frame(const Detail& detail, const Stack& stack) {
  for (const Frame& frame : stack.python) {
    if (!is_library_path(frame.file)) return &frame;
  }
  if (!stack.python.empty()) return stack.python.data();
  for (const Frame& frame : stack.native) {
    if (frame.module != 0 && !is_library_module(detail.modules[frame.module - 1].path) &&
        !is_library_path(frame.file))
      return &frame;
  }
  return stack.native.empty() ? nullptr : stack.native.data();
}

std::string site_text(const Snapshot& snapshot, uint32_t site) {
  const Stack* stack = call_site(snapshot, site);
  const Frame* frame = stack != nullptr ? users_frame(*snapshot.detail, *stack) : nullptr;
  return frame != nullptr ? frame_text(*snapshot.detail, *frame) : "";
}

}  // namespace hangtrace
