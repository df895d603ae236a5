#include "shim/stacks/unwinder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "shim/stacks/memory.h"
#include "shim/stacks/prologue.h"

namespace hangtrace {
namespace {

#ifdef __x86_64__
constexpr bool kCanUnwind = true;
#else
constexpr bool kCanUnwind = false;
#endif

constexpr int kFramePointer = 6;
constexpr size_t kMaxFunctionSize = 256 << 10;

// Version 1 with 4-byte fields and a sorted table, which is what every linker writes.
constexpr uint32_t kTableEncodings = 0x3b031b01;
constexpr size_t kTableOffset = 12;

// libunwind sets itself up in its first call, which other threads have to wait for. 1.6 then opens a pipe for
// good, so the numbers of any closed standard streams are held meanwhile: the job may open those again.
void turn_caching_off(const UnwindLibrary& library, unw_addr_space_t space) {
  static constinit std::once_flag first_call;
  std::call_once(first_call, [&] {
    std::array<int, STDERR_FILENO + 1> held{};
    for (int& descriptor : held) descriptor = open("/", O_PATH | O_CLOEXEC);
    library.set_caching(space, UNW_CACHE_NONE);
    for (const int descriptor : held) {
      if (descriptor >= 0) close(descriptor);
    }
  });
  library.set_caching(space, UNW_CACHE_NONE);
}

// libunwind is C, so no exception may pass through it.
template <class Read>
int deliver(unw_word_t* to, int write, int error, const Read& read) noexcept {
  try {
    const std::optional<uint64_t> value = write == 0 ? read() : std::nullopt;
    if (!value) return -error;
    *to = *value;
    return 0;
  } catch (const std::bad_alloc&) {
    return -UNW_ENOMEM;
  }
}

}  // namespace

Unwinder::Unwinder(const UnwindLibrary* library, const Images& images) : library_(library), images_(images) {
  if (library_ == nullptr || !kCanUnwind) return;
  using Space = unw_addr_space_t;
  unw_accessors_t accessors{};
  accessors.find_proc_info = [](Space, unw_word_t address, unw_proc_info_t* info, int need, void* self) {
    return static_cast<Unwinder*>(self)->find_function(address, info, need);
  };
  accessors.access_mem = [](Space, unw_word_t address, unw_word_t* to, int write, void* self) {
    return deliver(to, write, UNW_EINVAL, [&] { return static_cast<Unwinder*>(self)->read_word(address); });
  };
  accessors.access_reg = [](Space, unw_regnum_t number, unw_word_t* to, int write, void* self) {
    return deliver(to, write, UNW_EBADREG,
                   [&] { return static_cast<Unwinder*>(self)->read_register(number); });
  };
  accessors.put_unwind_info = [](Space, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](Space, unw_word_t*, void*) { return -int{UNW_ENOINFO}; };
  accessors.access_fpreg = [](Space, unw_regnum_t, unw_fpreg_t*, int, void*) { return -int{UNW_EBADREG}; };
  space_ = library_->create_space(&accessors, 0);
  // Each step then looks its function up, which keeps `function_` current.
  if (space_ != nullptr) turn_caching_off(*library_, space_);
}

Unwinder::~Unwinder() {
  if (space_ != nullptr) library_->destroy_space(space_);
}

Backtrace Unwinder::unwind(const ThreadContext& context) {
  Backtrace trace{{context.pc}};
  context_ = &context;
  stack_pages_.clear();
  address_ = context.pc;
  sp_ = context.sp;
  if (images_.with_code_at(context.pc) == nullptr) trace.stray = context.pc;
  unw_cursor_t cursor;
  if (space_ == nullptr || library_->start(&cursor, space_, this) < 0) return trace;
  while (trace.addresses.size() < kMaxFrames) {
    const int more = library_->step(&cursor);
    if (more < 0) return trace;
    if (more == 0) break;
    unw_word_t ip = 0;
    unw_word_t sp = 0;
    if (library_->get_register(&cursor, UNW_REG_IP, &ip) < 0 ||
        library_->get_register(&cursor, UNW_REG_SP, &sp) < 0)
      return trace;
    if (images_.with_code_at(ip - 1) == nullptr) {
      trace.stray = ip;
      return trace;
    }
    address_ = ip - 1;
    sp_ = sp;
    trace.addresses.push_back(address_);
  }
  trace.whole = trace.addresses.size() > 1;
  return trace;
}

// Never answers UNW_ENOINFO, on which libunwind starts guessing.
int Unwinder::find_function(uint64_t address, unw_proc_info_t* info, int need_unwind_info) {
  struct Header {
    uint32_t encodings, eh_frame, entries;
  };
  const Image* image = images_.with_code_at(address);
  if (image == nullptr || !image->extent.contains(address)) return -UNW_EINVALIDIP;
  const auto header = read_value<Header>(image->eh_frame_hdr);
  if (!header || header->encodings != kTableEncodings) return -UNW_EINVALIDIP;

  unw_dyn_info_t table{};
  table.start_ip = image->extent.begin;
  table.end_ip = image->extent.end;
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.u.rti.segbase = image->eh_frame_hdr;
  table.u.rti.table_data = image->eh_frame_hdr + kTableOffset;
  table.u.rti.table_len = header->entries;  // in words, and an entry takes one
  if (library_->search_table(space_, address, &table, info, need_unwind_info, this) < 0)
    return -UNW_EINVALIDIP;
  function_ = {info->start_ip, info->end_ip};
  return 0;
}

std::optional<uint64_t> Unwinder::read_word(uint64_t address) {
  const auto word_in = [](const std::vector<uint8_t>& bytes, uint64_t offset) -> std::optional<uint64_t> {
    uint64_t word = 0;
    if (bytes.size() < sizeof word || offset > bytes.size() - sizeof word) return std::nullopt;
    std::memcpy(&word, &bytes[offset], sizeof word);
    return word;
  };
  const uint64_t offset = address % kPageSize;
  const bool in_module = images_.contain(address) || module_pages_.contains(address - offset);
  if (!in_module && context_->stack) return word_in(*context_->stack, address - context_->sp);
  if (offset > kPageSize - sizeof(uint64_t)) return read_value<uint64_t>(address);
  const auto [entry, fresh] =
      (in_module ? module_pages_ : stack_pages_).try_emplace(address - offset, kPageSize);
  std::vector<uint8_t>& page = entry->second;
  if (fresh && !read_memory(entry->first, page.data(), page.size())) page.clear();
  return word_in(page, offset);
}

// libunwind asks only for a register that no frame so far has saved, and that therefore has not changed.
std::optional<uint64_t> Unwinder::read_register(int number) {
  if (number == UNW_REG_IP) return context_->pc;
  if (number == UNW_REG_SP) return context_->sp;
  if (number < 0 || number >= std::ssize(context_->registers)) return std::nullopt;
  if (number == kFramePointer && !context_->registers[number]) return recover_frame_pointer();
  return context_->registers[number];
}

std::optional<uint64_t> Unwinder::recover_frame_pointer() {
  if (!function_.contains(address_) || function_.end - function_.begin > kMaxFunctionSize)
    return std::nullopt;
  const auto [entry, fresh] = frame_pointer_distances_.try_emplace(address_);
  std::optional<uint64_t>& distance = entry->second;
  if (fresh) {
    std::vector<uint8_t> code(function_.end - function_.begin);
    if (read_memory(function_.begin, code.data(), code.size()))
      distance = x86::frame_pointer_distance(code, address_ - function_.begin);
  }
  if (!distance) return std::nullopt;

  // A true frame pointer has a return address above it.
  const uint64_t frame_pointer = sp_ + *distance;
  const std::optional<uint64_t> caller = read_word(frame_pointer + 8);
  if (!caller || images_.with_code_at(*caller) == nullptr) return std::nullopt;
  const auto before = read_value<std::array<uint8_t, 8>>(*caller - 8);
  if (!before || !x86::ends_with_call(*before)) return std::nullopt;
  return frame_pointer;
}

}  // namespace hangtrace
