#include "shim/stacks/modules.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <span>

namespace hangtrace {

std::string find_build_id(std::string_view notes) {
  const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
  ElfW(Nhdr) note;
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t contents = sizeof note + padded(note.n_namesz);
    if (contents + padded(note.n_descsz) > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      std::string id;
      for (const char byte : notes.substr(contents, note.n_descsz))
        id += fmt::format("{:02x}", static_cast<unsigned char>(byte));
      return id;
    }
    notes.remove_prefix(contents + padded(note.n_descsz));
  }
  return {};
}

std::optional<LoadedModule> find_loaded_module(uint64_t address) {
  struct Search {
    uint64_t address;
    uint64_t begin = 0;
    uint64_t end = 0;
    dl_phdr_info found{};
  } search{address};
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* data) {
    Search& wanted = *static_cast<Search*>(data);
    wanted.begin = UINT64_MAX;
    wanted.end = 0;
    for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      wanted.begin = std::min(wanted.begin, info->dlpi_addr + segment.p_vaddr);
      wanted.end = std::max(wanted.end, info->dlpi_addr + segment.p_vaddr + segment.p_memsz);
    }
    wanted.found = {info->dlpi_addr, info->dlpi_name, info->dlpi_phdr, info->dlpi_phnum};
    return wanted.address >= wanted.begin && wanted.address < wanted.end ? 1 : 0;
  };
  if (dl_iterate_phdr(visit, &search) == 0) return std::nullopt;

  // The module has a frame on the caller's stack, so it stays loaded.
  const dl_phdr_info& info = search.found;
  // A program that was started as an argument of the loader has that as its executable.
  const char* program = getauxval(AT_BASE) != 0 ? "/proc/self/exe" : program_invocation_name;
  LoadedModule module{search.begin, search.end, info.dlpi_addr,
                      *info.dlpi_name != 0 ? info.dlpi_name : program};
  char resolved[PATH_MAX];
  if ((*info.dlpi_name != '/') && realpath(module.path.c_str(), resolved) != nullptr) module.path = resolved;
  for (const ElfW(Phdr) & segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE || !module.build_id.empty()) continue;
    module.build_id =
        find_build_id({reinterpret_cast<const char*>(info.dlpi_addr + segment.p_vaddr), segment.p_memsz});
  }
  return module;
}

}  // namespace hangtrace
