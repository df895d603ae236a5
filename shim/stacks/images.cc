#include "shim/stacks/images.h"

#include <elf.h>
#include <sys/auxv.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_set>

#include "dump/base/files.h"
#include "shim/stacks/memory.h"
#include "shim/stacks/modules.h"

namespace hangtrace {
namespace {

constexpr size_t kMaxMapsSize = 64 << 20;
constexpr size_t kMaxSegments = 128;
constexpr size_t kMaxNotesSize = 4096;

// One line of /proc/self/maps.
struct Region {
  AddressRange range;
  bool executable = false;
  uint64_t offset = 0;
  std::string_view path;
};

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view word = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

uint64_t hexadecimal(std::string_view word) {
  uint64_t value = 0;
  std::from_chars(word.data(), word.data() + word.size(), value, 16);
  return value;
}

Region parse_region(std::string_view line) {
  constexpr std::string_view kDeleted = " (deleted)";
  Region region;
  region.range.begin = hexadecimal(take_until(line, '-'));
  region.range.end = hexadecimal(take_until(line, ' '));
  region.executable = take_until(line, ' ').find('x') != std::string_view::npos;
  region.offset = hexadecimal(take_until(line, ' '));
  take_until(line, ' ');  // device
  take_until(line, ' ');  // inode
  region.path = line.substr(std::min(line.size(), line.find_first_not_of(' ')));
  if (region.path.ends_with(kDeleted)) region.path.remove_suffix(kDeleted.size());
  return region;
}

std::vector<Elf64_Phdr> read_segments(uint64_t header_address) {
  const auto header = read_value<Elf64_Ehdr>(header_address);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > kMaxSegments)
    return {};
  std::vector<Elf64_Phdr> segments(header->e_phnum);
  if (!read_memory(header_address + header->e_phoff, segments.data(), segments.size() * sizeof(Elf64_Phdr)))
    return {};
  return segments;
}

std::optional<Image> read_image(uint64_t header_address, const Region& code) {
  const std::vector<Elf64_Phdr> segments = read_segments(header_address);
  // The bias comes from the code's own mapping: a small file may have its first page mapped several times.
  const auto text = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
           code.offset < segment.p_offset + segment.p_filesz;
  });
  if (text == segments.end()) return std::nullopt;

  Image image{{std::string(code.path)}, {UINT64_MAX, 0}};
  image.bias = code.range.begin - code.offset + text->p_offset - text->p_vaddr;
  for (const Elf64_Phdr& segment : segments) {
    const uint64_t begin = image.bias + segment.p_vaddr;
    const uint64_t end = begin + segment.p_memsz;
    if (segment.p_type == PT_LOAD) {
      image.extent = {std::min(image.extent.begin, begin), std::max(image.extent.end, end)};
    } else if (segment.p_type == PT_GNU_EH_FRAME) {
      image.eh_frame_hdr = begin;
    } else if (segment.p_type == PT_DYNAMIC) {
      image.dynamic = {begin, end};
    } else if (segment.p_type == PT_NOTE && image.module.build_id.empty()) {
      std::string notes(std::min<size_t>(segment.p_memsz, kMaxNotesSize), 0);
      if (read_memory(begin, notes.data(), notes.size())) image.module.build_id = find_build_id(notes);
    }
  }
  image.main = image.extent.contains(getauxval(AT_ENTRY));
  return image;
}

}  // namespace

Images::Images() {
  const std::string maps = read_file(Inspection::folder() + "/maps", kMaxMapsSize).value_or("");
  Region header;
  std::vector<Region> files;
  for (std::string_view rest = maps; !rest.empty();) {
    const Region region = parse_region(take_until(rest, '\n'));
    if (!region.path.starts_with('/') && region.path != "[vdso]") continue;
    files.push_back(region);
    if (region.offset == 0) header = region;
    if (!region.executable || region.path != header.path) continue;
    // Other files may lie in the gaps between an image's segments.
    if (images_.empty() || images_.back().module.path != region.path ||
        !images_.back().extent.contains(region.range.begin)) {
      std::optional<Image> image = read_image(header.range.begin, region);
      if (!image) continue;
      images_.push_back(std::move(*image));
    }
    code_.push_back({region.range, images_.size() - 1});
  }
  std::unordered_set<std::string_view> paths;
  for (const Image& image : images_) paths.insert(image.module.path);
  for (const Region& region : files) {
    if (paths.contains(region.path)) mapped_.push_back(region.range);
  }
}

const Image* Images::with_code_at(uint64_t address) const noexcept {
  const auto found =
      std::ranges::partition_point(code_, [&](const Code& code) { return code.range.end <= address; });
  return found != code_.end() && found->range.contains(address) ? &images_[found->image] : nullptr;
}

bool Images::contain(uint64_t address) const noexcept {
  const auto found =
      std::ranges::partition_point(mapped_, [&](const AddressRange& range) { return range.end <= address; });
  return found != mapped_.end() && found->contains(address);
}

const Image* Images::around(uint64_t address) const noexcept {
  const auto found =
      std::ranges::find_if(images_, [&](const Image& image) { return image.extent.contains(address); });
  return found != images_.end() ? &*found : nullptr;
}

const Image* Images::find(const Module& module) const noexcept {
  for (const Image& image : images_) {
    if (image.module.build_id != module.build_id) continue;
    if (!module.build_id.empty() || image.module.path == module.path) return &image;
  }
  return nullptr;
}

}  // namespace hangtrace
