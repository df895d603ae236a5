#include "tools/inspector/verbs/doctor/loaded.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <memory>

#include "dump/base/files.h"
#include "tools/inspector/input/elfutils.h"

namespace hangtrace::inspector::doctor {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLogName = ".loader";

bool defines_nccl(Elf* elf, const GElf_Shdr& header, Elf_Data* symbols) {
  GElf_Sym symbol{};
  for (int index = 0; elfutils()->gelf_getsym(symbols, index, &symbol) != nullptr; ++index) {
    const char* name =
        symbol.st_shndx != SHN_UNDEF ? elfutils()->elf_strptr(elf, header.sh_link, symbol.st_name) : nullptr;
    if (name != nullptr &&
        (std::strcmp(name, "ncclCommInitRank") == 0 || std::strcmp(name, "ncclAllReduce") == 0))
      return true;
  }
  return false;
}

// A stripped copy still has the format of NCCL's log lines.
bool holds_nccl_messages(const Elf_Data& data) {
  constexpr std::string_view kFormat = "%s:%d NCCL WARN ";
  return data.d_buf != nullptr && memmem(data.d_buf, data.d_size, kFormat.data(), kFormat.size()) != nullptr;
}

}  // namespace

void log_loading_into(const fs::path& folder) {
  setenv("LD_DEBUG", "files", 1);
  setenv("LD_DEBUG_OUTPUT", (folder / kLogName).c_str(), 1);
}

Loaded read_loading_logs(const fs::path& folder) {
  std::vector<fs::path> logs;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().native().starts_with(kLogName)) logs.push_back(entry.path());
  }
  // Their names end in the process's number.
  std::ranges::sort(logs, {}, [](const fs::path& log) { return std::pair(log.native().size(), log); });
  Loaded loaded;
  for (const fs::path& log : logs) {
    std::ifstream file(log);
    for (std::string line; std::getline(file, line);) {
      const auto after = [&](std::string_view words) {
        const size_t at = line.find(words);
        return at != std::string::npos ? line.substr(at + words.size()) : "";
      };
      if (std::string library = after("\tcalling init: "); !library.empty())
        loaded.libraries.insert(std::move(library));
      if (std::string program = after("\tinitialize program: ");
          !program.empty() && std::ranges::count(loaded.programs, program) == 0) {
        loaded.programs.push_back(std::move(program));
      }
    }
    fs::remove(log);
  }
  return loaded;
}

bool contains_nccl(const fs::path& file) {
  if (elfutils() == nullptr) return false;
  elfutils()->elf_version(EV_CURRENT);
  const Descriptor opened(open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto close_elf = [](Elf* open) { elfutils()->elf_end(open); };
  const std::unique_ptr<Elf, decltype(close_elf)> elf(
      opened ? elfutils()->elf_begin(opened.get(), ELF_C_READ_MMAP, nullptr) : nullptr);
  size_t names = 0;
  if (!elf || elfutils()->elf_getshdrstrndx(elf.get(), &names) != 0) return false;
  for (Elf_Scn* section = nullptr; (section = elfutils()->elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header{};
    if (elfutils()->gelf_getshdr(section, &header) == nullptr) continue;
    const char* name = elfutils()->elf_strptr(elf.get(), names, header.sh_name);
    const bool has_symbols = header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM;
    if (!has_symbols && (name == nullptr || std::strcmp(name, ".rodata") != 0)) continue;
    Elf_Data* data = elfutils()->elf_getdata(section, nullptr);
    if (data != nullptr && (has_symbols ? defines_nccl(elf.get(), header, data) : holds_nccl_messages(*data)))
      return true;
  }
  return false;
}

}  // namespace hangtrace::inspector::doctor
