#include "shim/stacks/python_values.h"

#include <algorithm>
#include <ranges>

#include "dump/format/frames.h"
#include "shim/stacks/memory.h"

namespace hangtrace::python {
namespace {

constexpr size_t kMaxTypeName = 128;
constexpr size_t kMaxNames = 2048;  // of one frame or module
constexpr size_t kMaxVariables = 8;
constexpr size_t kMaxVariableName = 40;

// The addresses of a variable's name and value.
using Binding = std::pair<uintptr_t, uintptr_t>;

uintptr_t word_at(uintptr_t address) { return read_value<uintptr_t>(address).value_or(0); }

std::vector<uintptr_t> words_at(uintptr_t address, size_t count) {
  std::vector<uintptr_t> words(count);
  if (!read_memory(address, words.data(), count * sizeof(uintptr_t))) words.clear();
  return words;
}

// Freed memory may point anywhere, and what is no type must not have its bytes taken for a name.
std::string name_of_type(uintptr_t type) {
  constexpr uintptr_t kTypeName = 24;
  constexpr uint64_t kTypeSubclass = uint64_t{1} << 31;
  const uintptr_t metatype = word_at(type + at::kObjectType);
  const uintptr_t root = word_at(word_at(metatype + at::kObjectType) + at::kObjectType);
  const bool is_type = (word_at(metatype + at::kTypeFlags) & kTypeSubclass) != 0 && root != 0 &&
                       word_at(root + at::kObjectType) == root;
  return is_type ? read_text(word_at(type + kTypeName), kMaxTypeName) : "";
}

std::string type_of(uintptr_t object) {
  return object != 0 ? name_of_type(word_at(object + at::kObjectType)) : "";
}

std::vector<Binding> locals_of(const Layout& layout, uintptr_t frame, uintptr_t code) {
  constexpr uintptr_t kTupleItems = 24;
  constexpr uintptr_t kReferenceTags = 3;
  // Python 3.10 keeps the names of plain variables, cells and free variables apart.
  const std::vector<uintptr_t> lists =
      layout.minor == 10 ? std::vector<uintptr_t>{72, 88, 80} : std::vector<uintptr_t>{96};
  std::vector<uintptr_t> names;
  for (const uintptr_t list : lists) {
    const uintptr_t tuple = word_at(code + list);
    // From 3.14 a tuple's hash comes first.
    const uintptr_t items = tuple + kTupleItems + (layout.minor >= 14 ? sizeof(uintptr_t) : 0);
    std::ranges::copy(words_at(items, std::min(word_at(tuple + at::kObjectSize), kMaxNames)),
                      std::back_inserter(names));
  }
  std::vector<Binding> bindings;
  for (const uintptr_t value : words_at(frame + layout.variables.locals, names.size()))
    bindings.emplace_back(names[bindings.size()], value & ~kReferenceTags);
  return bindings;
}

// A dictionary's entries follow its index. Each ends in the key and the value.
std::vector<Binding> globals_of(const Layout& layout, uintptr_t frame) {
  constexpr uintptr_t kKeys = 32;
  const uintptr_t keys = word_at(word_at(frame + layout.variables.globals) + kKeys);
  const std::vector<uintptr_t> head = words_at(keys, 5);
  if (head.empty()) return {};
  size_t width = 3;
  uintptr_t entries = 0;
  if (layout.minor == 10) {
    entries = keys + 40 + head[1] * (head[1] <= 0xff ? 1 : head[1] <= 0xffff ? 2 : 4);
  } else {
    entries = keys + 32 + (uintptr_t{1} << (load<uint8_t>(head.data(), 9) % 64));
    if (const bool only_strings = load<uint8_t>(head.data(), 10) != 0; only_strings) width = 2;
  }
  const std::vector<uintptr_t> words =
      words_at(entries, width * std::min(head[layout.minor == 10 ? 4 : 3], kMaxNames));
  std::vector<Binding> bindings;
  for (size_t end = width; end <= words.size(); end += width)
    bindings.emplace_back(words[end - 2], words[end - 1]);
  return bindings;
}

// A variable that an inner function uses is kept in a cell.
uintptr_t contents_of(uintptr_t value) {
  constexpr uintptr_t kCellValue = 16;
  return type_of(value) == "cell" ? word_at(value + kCellValue) : value;
}

// An int that is not negative, and has at most one digit of 30 bits.
std::optional<uint32_t> read_small_number(const Layout& layout, uintptr_t object) {
  constexpr uintptr_t kDigits = 24;
  const std::optional<uint64_t> size = read_value<uint64_t>(object + at::kObjectSize);
  if (!size || type_of(object) != "int") return std::nullopt;
  // From 3.12 the two lowest bits are the sign, and the third marks the numbers that are never freed.
  const bool is_tagged = layout.minor >= 12;
  const uint64_t kind = is_tagged ? *size & ~uint64_t{4} : *size;
  if (kind == (is_tagged ? 1 : 0)) return 0;
  return kind == (is_tagged ? 8 : 1) ? read_value<uint32_t>(object + kDigits) : std::nullopt;
}

// An inner variable hides an outer one of its name.
std::vector<Variable> read_variables(const Interpreter& python, uintptr_t state) {
  const Chain chain = read_chain(python, state);
  Namer namer(python);
  std::vector<Variable> variables;
  for (size_t i = 0; i < chain.frames.size(); ++i) {
    const std::optional<Frame> frame = namer.name(chain.positions[i]);
    if (!frame || !is_users({}, *frame)) continue;
    const std::vector<Binding> bindings =
        frame->function == "<module>" ? globals_of(python.layout, chain.frames[i])
                                      : locals_of(python.layout, chain.frames[i], chain.positions[i].code);
    for (const auto& [key, value] : std::views::reverse(bindings)) {
      std::string name = read_string(python, key).value_or("");
      if (variables.size() == kMaxVariables || !names_a_counter(name) ||
          std::ranges::count(variables, name, &Variable::name) != 0)
        continue;
      if (const auto number = read_small_number(python.layout, contents_of(value)))
        variables.push_back({std::move(name), *number});
    }
  }
  std::ranges::reverse(variables);
  return variables;
}

// Where one entry of a traceback is.
Position position_of(const Layout& layout, uintptr_t traceback) {
  constexpr uintptr_t kFrameObject = 24;
  constexpr uintptr_t kInstruction = 32;
  constexpr uintptr_t kInnerFrame = 24;
  const uintptr_t object = word_at(traceback + kFrameObject);
  const uintptr_t frame = layout.minor == 10 ? object : word_at(object + kInnerFrame);
  const uintptr_t code = word_at(frame + layout.frame.code) & ~uintptr_t{1};
  const uint32_t bytes = read_value<uint32_t>(traceback + kInstruction).value_or(0);
  return {code, layout.minor == 10 ? bytes / 2 : code + layout.code.size + bytes, true};
}

}  // namespace

Exception read_exception(const Interpreter& python, uintptr_t address) {
  constexpr uint64_t kExceptionSubclass = 1 << 30;
  constexpr uintptr_t kNextEntry = 16;
  const uintptr_t type = address != 0 ? word_at(address + at::kObjectType) : 0;
  if (type == 0 || (word_at(type + at::kTypeFlags) & kExceptionSubclass) == 0) return {};
  Namer namer(python);
  Stack traceback;
  uintptr_t entry = word_at(address + (python.layout.minor == 10 ? 32 : 40));
  for (size_t count = 0; entry != 0 && count < kMaxLinks; ++count, entry = word_at(entry + kNextEntry)) {
    if (std::optional<Frame> frame = namer.name(position_of(python.layout, entry)))
      traceback.python.push_back(std::move(*frame));
  }
  std::ranges::reverse(traceback.python);
  const Frame* raised = users_frame({}, traceback);
  return {name_of_type(type), raised != nullptr ? *raised : Frame{}};
}

bool names_a_counter(std::string_view name) {
  constexpr std::string_view kSubjects[] = {"step",  "iter",       "itr",       "iteration", "epoch",
                                            "batch", "microbatch", "minibatch", "microstep"};
  constexpr std::string_view kQualifiers[] = {"",        "i",      "id",    "idx",     "index",    "no",
                                              "num",     "number", "count", "counter", "cur",      "curr",
                                              "current", "global", "local", "train",   "training", "eval",
                                              "val",     "micro",  "mini",  "update"};
  if (name.size() > kMaxVariableName) return false;
  std::string words;
  for (const char letter : name) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && !words.empty() && name[0] >= 'a') words += '_';
    words += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  bool has_subject = false;
  for (const auto part : std::views::split(words, '_')) {
    const std::string_view word(part.begin(), part.end());
    if (std::ranges::count(kSubjects, word) != 0) {
      has_subject = true;
    } else if (std::ranges::count(kQualifiers, word) == 0 || (word == "num" && !has_subject)) {
      return false;
    }
  }
  return has_subject;
}

void add_values(std::span<Thread> threads) {
  if (attached() == nullptr) return;
  const Interpreter& python = *attached();
  for (const auto& [id, state] : list_threads(python)) {
    const auto thread = std::ranges::find(threads, id, &Thread::id);
    if (thread == threads.end() || thread->stack.python.empty()) continue;
    thread->stack.exception = read_exception(python, handled_exception(python, state, word_at));
    if (thread->drives) thread->variables = read_variables(python, state);
  }
}

std::string text_in_calling_frames(std::string_view variable, std::string_view folder) {
  if (attached() == nullptr || attached()->is_initialized() == 0) return {};
  const Interpreter& python = *attached();
  const Chain chain = read_chain(python, reinterpret_cast<uintptr_t>(python.own_thread_state()));
  Namer namer(python);
  for (size_t i = 0; i < chain.frames.size(); ++i) {
    const std::optional<Frame> frame = namer.name(chain.positions[i]);
    if (!frame || frame->file.find(folder) == std::string::npos) continue;
    for (const auto& [key, value] : locals_of(python.layout, chain.frames[i], chain.positions[i].code)) {
      if (read_string(python, key) != variable) continue;
      if (std::optional<std::string> text = read_string(python, contents_of(value))) return *text;
    }
  }
  return {};
}

}  // namespace hangtrace::python
