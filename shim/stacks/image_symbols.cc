#include <elf.h>

#include <algorithm>

#include "shim/stacks/images.h"
#include "shim/stacks/memory.h"

namespace hangtrace {
namespace {

constexpr size_t kMaxSymbols = 1 << 22;
constexpr size_t kMaxDynamicEntries = 4096;
constexpr size_t kSymbolsPerRead = 4096;
constexpr size_t kMaxNameSize = 1024;

struct SymbolTable {
  uint64_t symbols = 0;
  size_t count = 0;
  uint64_t names = 0;
  uint64_t names_size = 0;
};

template <class T>
std::vector<T> read_array(uint64_t address, size_t count) {
  std::vector<T> values(count);
  if (!read_memory(address, values.data(), count * sizeof(T))) values.clear();
  return values;
}

// A GNU hash table does not state the count. The last symbol ends the chain that starts last.
size_t count_symbols(uint64_t gnu_hash) {
  struct Header {
    uint32_t buckets, first_symbol, bloom_words, bloom_shift;
  };
  const auto header = read_value<Header>(gnu_hash);
  if (!header || header->buckets > kMaxSymbols) return 0;
  const uint64_t buckets = gnu_hash + sizeof(Header) + header->bloom_words * sizeof(uint64_t);
  const std::vector<uint32_t> starts = read_array<uint32_t>(buckets, header->buckets);
  if (starts.empty()) return 0;
  const uint64_t chains = buckets + starts.size() * sizeof(uint32_t);
  for (size_t last = std::ranges::max(starts); last >= header->first_symbol && last < kMaxSymbols; ++last) {
    const auto hash = read_value<uint32_t>(chains + (last - header->first_symbol) * sizeof(uint32_t));
    if (!hash) break;
    if ((*hash & 1) != 0) return last + 1;
  }
  return 0;
}

SymbolTable find_symbol_table(const Image& image) {
  SymbolTable table;
  const size_t entries = (image.dynamic.end - image.dynamic.begin) / sizeof(Elf64_Dyn);
  for (const auto& entry :
       read_array<Elf64_Dyn>(image.dynamic.begin, std::min(entries, kMaxDynamicEntries))) {
    if (entry.d_tag == DT_NULL) break;
    // The loader relocates these addresses only where the section is writable.
    const uint64_t value = entry.d_un.d_val;
    const uint64_t address = image.extent.contains(value) ? value : value + image.bias;
    if (entry.d_tag == DT_SYMTAB) table.symbols = address;
    if (entry.d_tag == DT_STRTAB) table.names = address;
    if (entry.d_tag == DT_STRSZ) table.names_size = value;
    if (entry.d_tag == DT_HASH && table.count == 0)
      table.count = read_value<uint32_t>(address + 4).value_or(0);
    if (entry.d_tag == DT_GNU_HASH && table.count == 0) table.count = count_symbols(address);
  }
  table.count = std::min(table.count, kMaxSymbols);
  return table;
}

std::string read_name(const SymbolTable& table, uint64_t offset) {
  if (offset >= table.names_size) return {};
  const auto bytes =
      read_array<char>(table.names + offset, std::min(kMaxNameSize, table.names_size - offset));
  return {bytes.begin(), std::ranges::find(bytes, 0)};
}

}  // namespace

void name_functions(const Image& image, std::vector<Frame*> frames) {
  const auto offset_of = [](const Frame* frame) { return frame->offset; };
  std::ranges::sort(frames, {}, offset_of);
  const SymbolTable table = find_symbol_table(image);
  for (size_t first = 0; first < table.count; first += kSymbolsPerRead) {
    for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(table.symbols + first * sizeof(Elf64_Sym),
                                                         std::min(kSymbolsPerRead, table.count - first))) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      std::string name;
      for (auto frame = std::ranges::lower_bound(frames, symbol.st_value, {}, offset_of);
           frame != frames.end() && (*frame)->offset - symbol.st_value < symbol.st_size; ++frame) {
        if (name.empty()) name = read_name(table, symbol.st_name);
        // Of aliases, the shortest is the one that people know: read, not __read.
        std::string& function = (*frame)->function;
        if (function.empty() || (!name.empty() && name.size() < function.size())) function = name;
      }
    }
  }
}

}  // namespace hangtrace
