#include "tools/inspector/input/gpu_cores.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <set>

#include "dump/base/files.h"
#include "dump/report/words.h"
#include "tools/inspector/input/elfutils.h"

namespace hangtrace::inspector {
namespace {

// As the toolkit's cudacoredump.h has them.
constexpr uint32_t kRelocatedImage = SHT_LOUSER + 7;
constexpr uint32_t kGridTable = SHT_LOUSER + 12;

// How an entry of that table begins, in every release.
struct GridEntry {
  uint64_t ids[3];
  uint64_t entry_address;
  uint64_t more_ids[3];
  uint32_t kinds[4];
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
};

class ElfFile {
 public:
  explicit ElfFile(Elf* elf) : elf_(elf, elfutils()->elf_end) {}

  // `take` gets the header and the data of each section of that type.
  void for_each(uint32_t type, auto take) const {
    const Elfutils& calls = *elfutils();
    for (Elf_Scn* section = nullptr; (section = calls.elf_nextscn(elf_.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (calls.gelf_getshdr(section, &header) == nullptr || header.sh_type != type) continue;
      Elf_Data* data = calls.elf_getdata(section, nullptr);
      if (data != nullptr && data->d_buf != nullptr) take(header, *data);
    }
  }

  void name_functions(std::map<uint64_t, std::string>& by_address) const {
    for_each(SHT_SYMTAB, [&](const GElf_Shdr& header, Elf_Data& data) {
      GElf_Sym symbol{};
      for (int index = 0; elfutils()->gelf_getsym(&data, index, &symbol) != nullptr; ++index) {
        const auto wanted = by_address.find(symbol.st_value);
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || wanted == by_address.end()) continue;
        if (const char* name = elfutils()->elf_strptr(elf_.get(), header.sh_link, symbol.st_name))
          wanted->second = name;
      }
    });
  }

 private:
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
};

// Empty unless it is a core, and whole.
std::optional<std::vector<Kernel>> read_kernels(const Descriptor& file) {
  if (elfutils() == nullptr) return std::nullopt;
  elfutils()->elf_version(EV_CURRENT);
  const ElfFile core(elfutils()->elf_begin(file.get(), ELF_C_READ, nullptr));
  std::vector<GridEntry> grids;
  std::map<uint64_t, std::string> names;
  core.for_each(kGridTable, [&](const GElf_Shdr& header, const Elf_Data& data) {
    for (size_t i = 0; header.sh_entsize >= sizeof(GridEntry) && i < data.d_size / header.sh_entsize; ++i) {
      std::memcpy(&grids.emplace_back(), static_cast<char*>(data.d_buf) + i * header.sh_entsize,
                  sizeof(GridEntry));
      names.try_emplace(grids.back().entry_address);
    }
  });
  bool has_code = false;
  core.for_each(kRelocatedImage, [&](const GElf_Shdr& /*header*/, const Elf_Data& data) {
    ElfFile(elfutils()->elf_memory(static_cast<char*>(data.d_buf), data.d_size)).name_functions(names);
    has_code = true;
  });
  if (!has_code && grids.empty()) return std::nullopt;
  std::vector<Kernel> kernels;
  kernels.reserve(grids.size());
  for (const GridEntry& grid : grids)
    kernels.push_back({.name = names[grid.entry_address], .grid = grid.grid, .block = grid.block});
  return kernels;
}

}  // namespace

std::vector<Kernel> read_gpu_cores(const Report& report, std::span<const std::string> paths) {
  namespace fs = std::filesystem;
  std::set<fs::path> folders;
  std::error_code ignored;
  if (std::ranges::all_of(report.culprits, [](const Culprit& culprit) {
        return culprit.rank.snapshot == nullptr || culprit.rank.snapshot->gpu_core.empty();
      }))
    return {};
  for (const fs::path path : paths)
    folders.insert(fs::is_directory(path, ignored) ? path : path.parent_path());

  std::vector<Kernel> all;
  std::set<std::string> seen{""};
  for (const Culprit& culprit : report.culprits) {
    if (culprit.rank.snapshot == nullptr) continue;
    const std::string name = fs::path(culprit.rank.snapshot->gpu_core).filename();
    const auto folder = std::ranges::find_if(
        folders, [&](const fs::path& one) { return fs::is_regular_file(one / name, ignored); });
    if (!seen.insert(name).second || folder == folders.end()) continue;
    const auto kernels = read_kernels(Descriptor(open((*folder / name).c_str(), O_RDONLY | O_CLOEXEC)));
    if (!kernels) {
      fmt::print(stderr, "hangtrace: skipped {}: not a whole GPU core, or libdw is lacking\n",
                 printable((*folder / name).native()));
      continue;
    }
    for (Kernel kernel : *kernels) {
      kernel.rank = culprit.rank.label;
      kernel.core = name;
      all.push_back(std::move(kernel));
    }
  }
  return all;
}

}  // namespace hangtrace::inspector
