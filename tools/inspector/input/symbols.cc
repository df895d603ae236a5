#include "tools/inspector/input/symbols.h"

#include <dwarf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>

#include "tools/inspector/input/elfutils.h"

namespace hangtrace::inspector {
namespace {

std::string build_id_of(Dwfl_Module* module) {
  const unsigned char* bits = nullptr;
  GElf_Addr address = 0;
  const int size = elfutils()->dwfl_module_build_id(module, &bits, &address);
  return size > 0 ? fmt::format("{:02x}", fmt::join(std::span(bits, static_cast<size_t>(size)), "")) : "";
}

uint64_t number(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return elfutils()->dwarf_formudata(elfutils()->dwarf_attr(&entry, name, &attribute), &value) == 0 ? value
                                                                                                    : 0;
}

std::string text(const char* value) { return value != nullptr ? value : ""; }

// One frame for each function that is inlined at the address, innermost first, and one for their host.
std::vector<Frame> frames_at(Dwfl_Module* module, uint64_t address) {
  std::vector<Frame> frames(1);
  int line = 0;
  if (Dwfl_Line* source = elfutils()->dwfl_module_getsrc(module, address)) {
    frames[0].file = text(elfutils()->dwfl_lineinfo(source, nullptr, &line, nullptr, nullptr, nullptr));
    frames[0].line = static_cast<uint32_t>(line);
  }
  using Scopes = std::unique_ptr<Dwarf_Die, decltype(&std::free)>;
  Dwarf_Addr bias = 0;
  Dwarf_Die* found = nullptr;
  Dwarf_Files* files = nullptr;
  Dwarf_Die* unit = elfutils()->dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && elfutils()->dwarf_getsrcfiles(unit, &files, nullptr) == 0 &&
      elfutils()->dwarf_getscopes(unit, address - bias, &found) > 0) {
    const Scopes innermost(found, &std::free);
    const int count = elfutils()->dwarf_getscopes_die(innermost.get(), &found);
    const Scopes all(count > 0 ? found : nullptr, &std::free);
    for (Dwarf_Die& scope : std::span(all.get(), static_cast<size_t>(std::max(count, 0)))) {
      if (elfutils()->dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
      frames.back().function = text(elfutils()->dwarf_diename(&scope));
      frames.push_back(
          {.file = text(elfutils()->dwarf_filesrc(files, number(scope, DW_AT_call_file), nullptr, nullptr)),
           .line = static_cast<uint32_t>(number(scope, DW_AT_call_line))});
    }
  }
  GElf_Off into = 0;
  GElf_Sym symbol{};
  const char* name =
      elfutils()->dwfl_module_addrinfo(module, address, &into, &symbol, nullptr, nullptr, nullptr);
  if (name != nullptr && into < symbol.st_size) frames.back().function.assign(name, std::strcspn(name, "@."));
  return frames;
}

}  // namespace

void Symbols::Closer::operator()(Dwfl* library) const noexcept { elfutils()->dwfl_end(library); }

// libdw would otherwise send the build ids of a private job to a server, and wait for it.
Symbols::Symbols() { unsetenv("DEBUGINFOD_URLS"); }

Symbols::File& Symbols::open(const Module& module) {
  const auto [entry, added] = files_.try_emplace({module.path, module.build_id});
  File& file = entry->second;
  std::error_code error;
  if (!added || module.build_id.empty() || !std::filesystem::is_regular_file(module.path, error)) return file;
  if (elfutils() == nullptr) return file;
  static const Dwfl_Callbacks callbacks{elfutils()->dwfl_build_id_find_elf,
                                        elfutils()->dwfl_standard_find_debuginfo,
                                        elfutils()->dwfl_offline_section_address, nullptr};
  file.library.reset(elfutils()->dwfl_begin(&callbacks));
  if (!file.library) return file;
  Dwfl_Module* opened =
      elfutils()->dwfl_report_elf(file.library.get(), module.path.c_str(), module.path.c_str(), -1, 0, true);
  elfutils()->dwfl_report_end(file.library.get(), nullptr, nullptr);
  if (opened != nullptr && build_id_of(opened) == module.build_id) file.module = opened;
  return file;
}

void Symbols::resolve(const Detail& detail, Stack& stack) {
  if (!resolved_.insert(&stack).second) return;
  std::vector<Frame> resolved;
  for (const Frame& frame : stack.native) {
    File* file = frame.module != 0 ? &open(detail.modules[frame.module - 1]) : nullptr;
    if (file == nullptr || file->module == nullptr) {
      resolved.push_back(frame);
      continue;
    }
    const auto [entry, added] = file->known.try_emplace(frame.offset);
    if (added) entry->second = frames_at(file->module, frame.offset);
    for (const Frame& found : entry->second)
      resolved.push_back({frame.module, frame.offset, found.function, found.file, found.line});
    if (resolved.back().function.empty()) resolved.back().function = frame.function;
  }
  stack.native = std::move(resolved);
}

// A framework's libraries take seconds to search, and where there are Python frames those are what is shown.
void Symbols::resolve(const Report& report, bool every_thread) {
  for (const RankInfo& rank : report.ranks) {
    Detail* detail = rank.snapshot->detail.get();
    if (detail == nullptr) continue;
    for (Thread& thread : detail->threads) {
      if (every_thread || (thread.drives && thread.stack.python.empty())) resolve(*detail, thread.stack);
    }
  }
  const auto resolve_site = [&](const RankInfo& rank, const Operation& operation) {
    Detail* detail = rank.snapshot->detail.get();
    if (detail == nullptr) return;
    const auto site = std::ranges::find(detail->sites, operation.site, &Site::id);
    if (site != detail->sites.end() && site->stack.python.empty()) resolve(*detail, site->stack);
  };
  for (const Link& link : report.chain) resolve_site(link.example.rank, link.example.operation);
  for (const RankOperation& wait : report.waits) resolve_site(wait.rank, wait.operation);
  for (const Order& order : report.orders) {
    for (const RankOperation& at : {order.first, order.second}) resolve_site(at.rank, at.operation);
  }
  if (report.omission) resolve_site(report.omission->call.rank, report.omission->call.operation);
  if (!report.mismatch) return;
  for (const Side& side : report.mismatch->sides) {
    if (side.operation) resolve_site(side.example, *side.operation);
  }
}

void Symbols::resolve_sites(const Snapshot& snapshot) {
  if (!snapshot.detail) return;
  for (Site& site : snapshot.detail->sites) {
    if (site.stack.python.empty()) resolve(*snapshot.detail, site.stack);
  }
}

void Symbols::resolve_threads(const Snapshot& snapshot, bool every_thread) {
  if (!snapshot.detail) return;
  std::vector<Thread>& threads = snapshot.detail->threads;
  const bool native =
      std::ranges::all_of(threads, [](const Thread& thread) { return thread.stack.python.empty(); });
  for (Thread& thread : threads) {
    if (every_thread || native || (thread.drives && thread.stack.python.empty()))
      resolve(*snapshot.detail, thread.stack);
  }
}

}  // namespace hangtrace::inspector
