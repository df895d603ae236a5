// tar and zip, and single files in xz, zstd or bzip2. libarchive takes one layer off at a time, and the
// readers' list decides what is under it.
#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>

#include <clocale>

#include "dump/format/frames.h"
#include "dump/format/names.h"
#include "tools/inspector/input/unpacking.h"

namespace hangtrace::inspector {
namespace {

using namespace std::string_view_literals;

// It is loaded, not linked: it needs libraries that are under the LGPL, and a dozen in all.
void* archive_function(const char* name) {
  static void* const library = dlopen("libarchive.so.13", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw FormatError("reading it needs libarchive.so.13; install libarchive, or unpack it first");
  return function;
}

#define HANGTRACE_ARCHIVE(name) \
  reinterpret_cast<decltype(&::archive_##name)>(archive_function("archive_" #name))

struct Packing {
  size_t offset;
  std::string_view magic;
  const char* support;
  bool has_entries;
};

constexpr Packing kPackings[] = {
    {257, "ustar\0"sv, "archive_read_support_format_tar", true},
    {257, "ustar  \0"sv, "archive_read_support_format_tar", true},
    {0, "PK\3\4", "archive_read_support_format_zip_streamable", true},
    {0, "\3757zXZ", "archive_read_support_filter_xz", false},
    {0, "\x28\xb5\x2f\xfd", "archive_read_support_filter_zstd", false},
    {4, "1AY&SY", "archive_read_support_filter_bzip2", false},
};

const Packing* packing_of(const InputFile& file) {
  const Packing* found = std::ranges::find_if(kPackings, [&](const Packing& packing) {
    return file.start.size() > packing.offset &&
           std::string_view(file.start).substr(packing.offset).starts_with(packing.magic);
  });
  return found != std::end(kPackings) ? found : nullptr;
}

class Archive {
 public:
  Archive(const InputFile& file, const Packing& packing) : file_(file), input_(file.start) {
    reinterpret_cast<int (*)(archive*)>(archive_function(packing.support))(handle_.get());
    if (!packing.has_entries) HANGTRACE_ARCHIVE(read_support_format_raw)(handle_.get());
    check(HANGTRACE_ARCHIVE(read_open)(handle_.get(), this, nullptr, supply, nullptr));
  }

  // Null at the end.
  archive_entry* next() {
    // Names are converted to the locale's encoding.
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = uselocale(utf8);
    archive_entry* entry = nullptr;
    const int status = next_header_(handle_.get(), &entry);
    const char* name = status == ARCHIVE_OK || status == ARCHIVE_WARN ? pathname_(entry) : nullptr;
    name_ = name != nullptr ? name : "?";
    uselocale(before);
    check(status == ARCHIVE_WARN ? ARCHIVE_OK : status);
    return status != ARCHIVE_EOF ? entry : nullptr;
  }

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  size_t read(std::span<char> buffer) {
    const la_ssize_t size = read_data_(handle_.get(), buffer.data(), buffer.size());
    check(size);
    return static_cast<size_t>(size);
  }

 private:
  static constexpr size_t kInputSize = 1 << 16;

  // Nothing may be thrown through libarchive.
  static la_ssize_t supply(archive* /*handle*/, void* data, const void** bytes) noexcept {
    Archive& self = *static_cast<Archive*>(data);
    try {
      if (std::exchange(self.has_begun_, true)) {
        self.input_.resize(kInputSize);
        self.input_.resize(self.file_.more(self.input_));
      }
      *bytes = self.input_.data();
      return static_cast<la_ssize_t>(self.input_.size());
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void check(la_ssize_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= 0) return;
    const char* why = HANGTRACE_ARCHIVE(error_string)(handle_.get());
    throw FormatError(std::string("cannot be unpacked: ") + (why != nullptr ? why : "it is damaged"));
  }

  const InputFile& file_;
  std::string input_;
  bool has_begun_ = false;
  std::exception_ptr failure_;
  std::string name_;
  decltype(&archive_read_next_header) next_header_ = HANGTRACE_ARCHIVE(read_next_header);
  decltype(&archive_entry_pathname) pathname_ = HANGTRACE_ARCHIVE(entry_pathname);
  decltype(&archive_read_data) read_data_ = HANGTRACE_ARCHIVE(read_data);
  std::unique_ptr<archive, decltype(&archive_read_free)> handle_{HANGTRACE_ARCHIVE(read_new)(),
                                                                 HANGTRACE_ARCHIVE(read_free)};
};

void take_entry(const std::string& path, Reading entry, Reading& all) {
  if (!entry.problem.empty()) all.skipped.push_back(path + ": " + entry.problem);
  std::ranges::move(entry.skipped, std::back_inserter(all.skipped));
  std::ranges::move(entry.snapshots, std::back_inserter(all.snapshots));
  all.foreign.add(std::move(entry.foreign));
  all.lost_a_wait = all.lost_a_wait || entry.lost_a_wait;
}

Reading read_entry(InputFile& file, Archive& source, archive_entry* entry, const std::string& path) {
  // macOS puts a file's attributes into one of their own.
  const std::string_view name = base_name(source.name());
  const bool is_wanted = HANGTRACE_ARCHIVE(entry_filetype)(entry) == AE_IFREG && !name.starts_with("._") &&
                         !is_bookkeeping(name);
  return file.unpacking->read_inside(
      file, path, static_cast<uint64_t>(HANGTRACE_ARCHIVE(entry_size)(entry)),
      [&](std::span<char> buffer) { return source.read(buffer); },
      is_wanted ? Unpacking::Inside::Entry : Unpacking::Inside::Unwanted);
}

// What comes before any damage still counts, as the files of a folder do.
Reading read_entries(InputFile& file, Archive& source) {
  Reading all;
  try {
    while (archive_entry* entry = source.next()) {
      const std::string path = file.path + "/" + source.name();
      take_entry(path, read_entry(file, source, entry, path), all);
    }
  } catch (const PastALimit&) {
    throw;
  } catch (const FormatError& error) {
    all.problem = error.what();
  }
  return all;
}

Reading read_archive(InputFile& file, Want /*want*/) {
  return Unpacking::run(file, [&] {
    const Packing& packing = *packing_of(file);
    Archive source(file, packing);
    if (packing.has_entries) return read_entries(file, source);
    const bool is_empty = source.next() == nullptr;
    return file.unpacking->read_inside(
        file, file.path, 0, [&](std::span<char> buffer) { return is_empty ? 0 : source.read(buffer); });
  });
}

}  // namespace

constexpr Reader kArchiveReader{[](const InputFile& file) { return packing_of(file) != nullptr; },
                                read_archive};

}  // namespace hangtrace::inspector
