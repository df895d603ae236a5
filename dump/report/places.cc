#include "dump/report/places.h"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "dump/analysis/history.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

struct Task {
  std::string_view file;  // a part of its path
  std::string_view function;
  std::string_view name;
};

// The first row that matches a frame counts. One with no function matches every frame of its files.
constexpr Task kTasks[] = {
    {"/fsdp/", "unshard", "FSDP's unshard"},
    {"/fsdp/", "_unshard", "FSDP's unshard"},
    {"/fsdp/", "wait_for_unshard", "FSDP's unshard"},
    {"/fsdp/", "foreach_all_gather", "FSDP's unshard"},
    {"/fsdp/", "post_backward", "FSDP's gradient reduction"},
    {"/fsdp/", "_post_backward_hook", "FSDP's gradient reduction"},
    {"/nn/parallel/distributed.py", "__init__", "DDP's set-up"},
    {"/nn/parallel/distributed.py", "_sync_buffers", "DDP's broadcast of buffers"},
    {"/nn/parallel/distributed.py", "_pre_forward", "DDP's reducer"},
    {"/ddp_comm_hooks/", "", "DDP's reducer"},
    {"/distributed/checkpoint/", "save", "saving a checkpoint"},
    {"/distributed/checkpoint/", "load", "loading a checkpoint"},
    {"/distributed/tensor/_redistribute.py", "", "DTensor's redistribution"},
    {"/utils/data/dataloader.py", "__next__", "DataLoader"},
    {"/_inductor/", "", "compiled code"},
};

// These say no more than the operation's own name does.
constexpr std::string_view kPlainCalls[] = {"all_reduce",
                                            "all_gather",
                                            "all_gather_into_tensor",
                                            "reduce_scatter_tensor",
                                            "broadcast",
                                            "reduce",
                                            "send",
                                            "recv",
                                            "isend",
                                            "irecv",
                                            "wrapper"};

std::string_view task_of(std::span<const Frame> inner, const std::vector<Frame>& native) {
  for (const Task& task : kTasks) {
    const auto matches = [&](const Frame& frame) {
      return frame.file.find(task.file) != std::string::npos &&
             (task.function.empty() || frame.function == task.function);
    };
    if (std::ranges::any_of(inner, matches)) return task.name;
  }
  for (const Frame& frame : std::views::reverse(inner)) {
    if (frame.file.ends_with("distributed_c10d.py") && !frame.function.starts_with('_'))
      return std::ranges::count(kPlainCalls, frame.function) == 0 ? frame.function : std::string_view();
  }
  const auto reduces = [](const Frame& frame) { return frame.function.starts_with("_ZN4c10d7Reducer"); };
  return std::ranges::any_of(native, reduces) ? "DDP's reducer" : "";
}

// The name of the installed package that a file is in, unless that is the framework.
std::string_view trainer_of(const Frame& frame) {
  constexpr std::string_view kPackages = "-packages/";
  const size_t begin = frame.file.rfind(kPackages);
  if (begin == std::string::npos) return {};
  const std::string_view rest = std::string_view(frame.file).substr(begin + kPackages.size());
  return rest.starts_with("torch/") || rest.starts_with("paddle/") || rest.find('/') == std::string_view::npos
             ? ""
             : rest.substr(0, rest.find('/'));
}

}  // namespace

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

std::string library_text(const Detail& detail, const Stack& stack) {
  const std::span<const Frame> inner(
      stack.python.begin(),
      std::ranges::find_if(stack.python, [&](const Frame& frame) { return is_users(detail, frame); }));
  std::vector<std::string> parts{std::string(task_of(inner, stack.native))};
  if (std::ranges::any_of(inner, waits_for_backward))
    parts.emplace_back(parts[0].empty() ? "in backward" : "backward");
  // How far the package that the user called has come.
  std::string_view trainer;
  const Frame* deepest = nullptr;
  for (const Frame& frame : std::views::reverse(inner)) {
    if (trainer.empty()) trainer = trainer_of(frame);
    if (!trainer.empty() && trainer == trainer_of(frame)) deepest = &frame;
  }
  if (deepest != nullptr) parts.push_back(fmt::format("{} of {}", deepest->function, trainer));
  std::erase(parts, "");
  return printable(fmt::to_string(fmt::join(parts, ", in ")));
}

std::string place_text(const Detail& detail, const Stack& stack) {
  const Frame* frame = users_frame(detail, stack);
  if (frame == nullptr) return {};
  const std::string library = library_text(detail, stack);
  return frame_text(detail, *frame) +
         (library.empty() || library == frame->function ? "" : " (" + library + ")");
}

std::string site_text(const Snapshot& snapshot, uint32_t site) {
  const Stack* stack = call_site(snapshot, site);
  return stack != nullptr ? place_text(*snapshot.detail, *stack) : "";
}

std::string exception_text(const Exception& exception) {
  return printable(exception.type) +
         (exception.raised.file.empty() ? "" : " at " + frame_text({}, exception.raised));
}

}  // namespace hangtrace
