#include "dump/format/frames.h"

#include <algorithm>

namespace hangtrace {
namespace {

// Inductor names each file after the hash of its code, wherever its cache is.
bool is_generated(std::string_view path) {
  constexpr size_t kShortestHash = 32;
  const std::string_view name = base_name(path);
  const size_t hash = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz234567");
  return path.starts_with("<eval_with_key>") ||
         (hash >= kShortestHash && hash != std::string_view::npos && name.substr(hash) == ".py");
}

bool is_library_path(std::string_view path) {
  constexpr std::string_view kParts[] = {
      "/site-packages/",  "/dist-packages/", "/lib/python3",  "/lib64/python3",
      "<frozen ",         "/usr/include/",   "/include/c++/", "/torch/distributed/",
      "/torch/autograd/", "/torch/nn/",      "/torch/_"};
  return is_generated(path) || std::ranges::any_of(kParts, [&](std::string_view part) {
           return path.find(part) != std::string_view::npos;
         });
}

bool is_library_module(std::string_view path) {
  constexpr std::string_view kSystem[] = {
      "libc.",   "libc-",  "libpthread", "libstdc++",    "libgcc",   "libm.",  "ld-",    "libcuda", "libnccl",
      "librccl", "libffi", "libpython",  "libhangtrace", "libtorch", "libc10", "libmpi", "[vdso]"};
  const std::string_view name = base_name(path);
  return is_library_path(path) ||
         std::ranges::any_of(kSystem, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_users(const Detail& detail, const Frame& frame) {
  if (is_library_path(frame.file)) return false;
  if (frame.module != 0) return !is_library_module(detail.modules[frame.module - 1].path);
  return !frame.file.empty();
}

const Frame* users_frame(const Detail& detail, const Stack& stack) {
  const std::vector<Frame>& frames = stack.python.empty() ? stack.native : stack.python;
  const auto own = std::ranges::find_if(frames, [&](const Frame& frame) { return is_users(detail, frame); });
  if (own != frames.end()) return &*own;
  return frames.empty() ? nullptr : frames.data();
}

bool is_autograd_thread(std::string_view name) { return name.starts_with("pt_autograd_"); }

bool waits_for_backward(const Frame& frame) {
  return frame.function == "_engine_run_backward" && frame.file.ends_with("torch/autograd/graph.py");
}

}  // namespace hangtrace
