// elfutils is under the LGPL, so it is loaded and never linked: users can replace it. The program's search
// path leads to the installed copy, and then to the system's.
#pragma once

#include <elfutils/libdwfl.h>
#include <gelf.h>

// clang-format off
#define HANGTRACE_ELFUTILS_CALLS(X) \
  X(dwarf_attr) X(dwarf_diename) X(dwarf_filesrc) X(dwarf_formudata) X(dwarf_getscopes) \
  X(dwarf_getscopes_die) X(dwarf_getsrcfiles) X(dwarf_tag) X(dwfl_begin) X(dwfl_build_id_find_elf) \
  X(dwfl_end) X(dwfl_lineinfo) X(dwfl_module_addrdie) X(dwfl_module_addrinfo) X(dwfl_module_build_id) \
  X(dwfl_module_getsrc) X(dwfl_offline_section_address) X(dwfl_report_elf) X(dwfl_report_end) \
  X(dwfl_standard_find_debuginfo) X(elf_begin) X(elf_end) X(elf_getdata) X(elf_getshdrstrndx) \
  X(elf_memory) X(elf_nextscn) X(elf_strptr) X(elf_version) X(gelf_getshdr) X(gelf_getsym)
// clang-format on

namespace hangtrace::inspector {

struct Elfutils {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define HANGTRACE_MEMBER(name) decltype(&::name) name = nullptr;
  HANGTRACE_ELFUTILS_CALLS(HANGTRACE_MEMBER)
#undef HANGTRACE_MEMBER
};

// Null if it cannot be loaded. Thread-safe.
const Elfutils* elfutils();

}  // namespace hangtrace::inspector
