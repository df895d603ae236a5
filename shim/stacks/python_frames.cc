#include "shim/stacks/python_frames.h"

#include <algorithm>
#include <array>

#include "shim/stacks/memory.h"
#include "shim/stacks/python_lines.h"

namespace hangtrace::python {
namespace {

constexpr uint64_t kMaxCharacters = 1024;
constexpr uint64_t kMaxLineTable = 1 << 20;

using Header = std::array<char, 256>;  // holds the fixed part of any object that is read here

// Surrogates, which stand for undecodable bytes in a path, become the replacement character.
void append_utf8(std::string& text, uint32_t point) {
  if (point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) point = 0xfffd;
  constexpr uint32_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
  int following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLead[following] | (point >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80 | ((point >> (6 * following)) & 0x3f));
}

std::optional<std::vector<uint8_t>> read_line_table(const Interpreter& python, uintptr_t address) {
  Header header;
  if (!read_memory(address, header.data(), at::kBytesData) ||
      load<uintptr_t>(header.data(), at::kObjectType) != python.bytes_type)
    return std::nullopt;
  std::vector<uint8_t> table(std::min(load<uint64_t>(header.data(), at::kObjectSize), kMaxLineTable));
  if (!read_memory(address + at::kBytesData, table.data(), table.size())) return std::nullopt;
  return table;
}

}  // namespace

std::optional<std::string> read_string(const Interpreter& python, uintptr_t address) {
  constexpr uint64_t kStringSubclass = 1 << 28;
  Header header;
  if (!read_memory(address, header.data(), python.layout.string.ascii)) return std::nullopt;
  const auto type = load<uintptr_t>(header.data(), at::kObjectType);
  if (type != python.string_type &&
      (read_value<uint64_t>(type + at::kTypeFlags).value_or(0) & kStringSubclass) == 0)
    return std::nullopt;
  const auto [width, offset, compact] = characters_of(python.layout, header.data());
  if (width != 1 && width != 2 && width != 4) return std::nullopt;

  const auto length = load<uint64_t>(header.data(), at::kObjectSize);
  const uint64_t kept = std::min(length, kMaxCharacters);
  const uintptr_t data = compact ? address + offset : read_value<uintptr_t>(address + offset).value_or(0);
  std::vector<char> raw(kept * width);
  if (!read_memory(data + (length - kept) * width, raw.data(), raw.size())) return std::nullopt;
  std::string text;
  for (size_t i = 0; i < raw.size(); i += width) {
    append_utf8(text, width == 1   ? load<uint8_t>(raw.data(), i)
                      : width == 2 ? load<uint16_t>(raw.data(), i)
                                   : load<uint32_t>(raw.data(), i));
  }
  return text;
}

Chain read_chain(const Interpreter& python, uintptr_t thread_state) {
  const Layout& layout = python.layout;
  Chain chain;
  std::optional<uintptr_t> frame = read_value<uintptr_t>(thread_state + layout.thread.frame);
  if (frame.value_or(0) != 0 && layout.thread.inside_cframe)
    frame = read_value<uintptr_t>(*frame + *layout.thread.inside_cframe);
  if (!frame) return chain;

  // Frames that change under the reader can form a ring.
  std::vector<uintptr_t> seen;
  while (*frame != 0 && chain.positions.size() < kMaxDepth && seen.size() < kMaxLinks) {
    Header header;
    if (std::ranges::count(seen, *frame) != 0 || !read_memory(*frame, header.data(), layout.frame.size))
      return chain;
    seen.push_back(*frame);
    if (Position position{}; decode_frame(layout, header.data(), position)) {
      chain.positions.push_back(position);
      chain.frames.push_back(*frame);
    }
    frame = load<uintptr_t>(header.data(), layout.frame.previous);
  }
  chain.intact = true;
  return chain;
}

std::optional<Namer::Code> Namer::read_code(uintptr_t address) const {
  const auto& fields = python_.layout.code;
  Header header;
  if (!read_memory(address, header.data(), fields.size) ||
      load<uintptr_t>(header.data(), at::kObjectType) != python_.code_type)
    return std::nullopt;
  auto file = read_string(python_, load<uintptr_t>(header.data(), fields.file));
  auto function = read_string(python_, load<uintptr_t>(header.data(), fields.name));
  auto lines = read_line_table(python_, load<uintptr_t>(header.data(), fields.lines));
  if (!file || !function || !lines) return std::nullopt;
  Code code{std::move(*file), std::move(*function), std::move(*lines),
            load<int32_t>(header.data(), fields.first_line)};
  if (python_.layout.minor > 10) {
    code.first_traceable = load<int32_t>(header.data(), fields.first_traceable);
    code.length = load<int64_t>(header.data(), at::kObjectSize);
  }
  return code;
}

std::optional<Frame> Namer::name(const Position& position) {
  const auto [entry, is_new] = codes_.try_emplace(position.code);
  if (is_new) entry->second = read_code(position.code);
  if (!entry->second) return std::nullopt;
  const Code& code = *entry->second;

  std::optional<int64_t> offset;
  if (python_.layout.minor == 10) {
    const auto instruction = static_cast<int32_t>(position.instruction);
    if (instruction < 0) return std::nullopt;
    offset = line_offset_in_pairs(code.lines, instruction);
  } else {
    const uintptr_t bytecode = position.code + python_.layout.code.size;
    const int64_t instruction = static_cast<int64_t>(position.instruction - bytecode) / kInstructionSize;
    if (instruction < (position.in_generator ? 0 : code.first_traceable) || instruction >= code.length)
      return std::nullopt;
    offset = line_offset_in_entries(code.lines, instruction);
  }
  const int64_t line = offset ? std::clamp<int64_t>(code.first_line + *offset, 0, INT32_MAX) : 0;
  return Frame{0, 0, code.function, code.file, static_cast<uint32_t>(line)};
}

}  // namespace hangtrace::python
