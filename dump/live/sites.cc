#include "dump/live/sites.h"

#include <algorithm>
#include <optional>
#include <set>

namespace hangtrace::live {
namespace {

constexpr uint32_t kMaxFrames = 256;
constexpr size_t kMaxText = 4096;
constexpr size_t kMaxModules = 4096;

template <class T>
std::optional<T> record_at(const View& view, uint32_t offset, size_t index = 0) {
  const size_t begin = offset + index * sizeof(T);
  if (offset == 0 || begin + sizeof(T) > kArenaBytes) return std::nullopt;
  T record;
  std::memcpy(&record, view.tables().arena + begin, sizeof record);
  return record;
}

std::string text_at(const View& view, uint32_t offset) {
  if (offset == 0 || offset >= kArenaBytes) return {};
  const char* text = view.tables().arena + offset;
  return {text, strnlen(text, std::min<size_t>(kMaxText, kArenaBytes - offset))};
}

std::vector<ModuleRecord> read_modules(const View& view) {
  std::vector<ModuleRecord> modules;
  auto offset = static_cast<uint32_t>(view.header().modules.get());
  while (modules.size() < kMaxModules) {
    const auto module = record_at<ModuleRecord>(view, offset);
    if (!module) break;
    modules.push_back(*module);
    offset = module->previous;
  }
  return modules;
}

Frame native_frame(uint64_t return_address, const std::vector<ModuleRecord>& modules) {
  const uint64_t address = return_address - 1;
  for (uint32_t i = 0; i < modules.size(); ++i) {
    if (address >= modules[i].begin && address < modules[i].end) return {i + 1, address - modules[i].bias};
  }
  return {0, address};
}

Stack stack_of(const View& view, const SiteRecord& site, const std::vector<ModuleRecord>& modules) {
  Stack stack;
  for (uint32_t i = 0; i < std::min(site.native_count, kMaxFrames); ++i) {
    if (const auto address = record_at<uint64_t>(view, site.native, i))
      stack.native.push_back(native_frame(*address, modules));
  }
  const auto python_frame = [&](size_t index) -> std::optional<Frame> {
    const auto frame = record_at<PythonFrameRecord>(view, site.python, index);
    if (!frame) return std::nullopt;
    return Frame{0, 0, text_at(view, frame->function), text_at(view, frame->file), frame->line};
  };
  for (uint32_t i = 0; i < std::min<uint32_t>(site.python_count, kMaxFrames); ++i) {
    if (std::optional<Frame> frame = python_frame(i)) stack.python.push_back(std::move(*frame));
  }
  if (site.handles_exception != 0)
    stack.exception = {python_frame(site.python_count + 1).value_or(Frame{}).function,
                       python_frame(site.python_count).value_or(Frame{})};
  return stack;
}

}  // namespace

void read_birth(const View& view, uint32_t slot, Membership& member) {
  if (view.header().has_births.get() == 0) return;
  const BirthRecord birth = peek(view.births()[slot]);
  member.name = text_at(view, birth.name);
  member.site = birth.site;
}

void read_sites(const View& view, std::span<const Membership> members, Detail& detail) {
  std::set<uint32_t> ids;
  for (const Membership& member : members) ids.insert(member.site);
  for (const Operation& operation : detail.history) ids.insert(operation.site);
  for (const Shape& shape : detail.shapes) ids.insert(shape.site);
  const std::vector<ModuleRecord> modules = read_modules(view);
  for (const ModuleRecord& module : modules)
    detail.modules.push_back({text_at(view, module.path), text_at(view, module.build_id)});
  for (const uint32_t id : ids) {
    if (const auto site = record_at<SiteRecord>(view, id))
      detail.sites.push_back({id, stack_of(view, *site, modules)});
  }
}

uint64_t read_site_key(const View& view, uint32_t id) {
  const auto site = record_at<SiteRecord>(view, id);
  return site ? key_of(stack_of(view, *site, read_modules(view))) : 0;
}

}  // namespace hangtrace::live
