#include "tools/inspector/verbs/export/output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "dump/base/files.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const std::string& path, int error) {
  throw Refusal(fmt::format("cannot write {}: {}", path, std::strerror(error)));
}

// A symbolic link stays, and what it points to is replaced.
fs::path target_of(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error || target.empty()) refuse(path, error ? error.value() : ENOENT);
  return target.has_filename() ? target : target.parent_path();
}

std::string draft_beside(const fs::path& target) { return target.parent_path() / ".hangtrace-XXXXXX"; }

bool write_bytes(int descriptor, std::string_view bytes) {
  // The signal would end the program before it has cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  return write_all(descriptor, bytes);
}

}  // namespace

void write_output_file(const std::string& path, std::string_view bytes) {
  if (path == "-") {
    if (!write_bytes(STDOUT_FILENO, bytes)) refuse("to standard output", errno);
    return;
  }
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_directory(status) || path.ends_with('/')) refuse(path, EISDIR);
  if (fs::is_other(status)) {
    const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!stream || !write_bytes(stream.get(), bytes)) refuse(path, errno);
    return;
  }
  const fs::path target = target_of(path);
  std::string draft = draft_beside(target);
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) refuse(path, errno);
  // A network file system may report a lack of space only at the sync.
  if (write_bytes(file.get(), bytes) && fsync(file.get()) == 0 && rename(draft.c_str(), target.c_str()) == 0)
    return;
  const int error = errno;
  unlink(draft.c_str());
  refuse(path, error);
}

OutputFolder::OutputFolder(std::string path)
    : path_(std::move(path)), target_(target_of(path_)), draft_(draft_beside(target_)) {
  if (path_ == "-") throw Refusal("this format is a folder, and cannot go to standard output");
  std::error_code error;
  if (fs::exists(target_, error)) {
    if (!fs::is_directory(target_, error)) refuse(path_, ENOTDIR);
    if (!fs::is_empty(target_, error)) refuse(path_, error ? error.value() : ENOTEMPTY);
  }
  if (mkdtemp(draft_.data()) == nullptr) refuse(path_, errno);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!draft_.empty()) fs::remove_all(draft_, ignored);
}

void OutputFolder::add(const std::string& name, std::string_view bytes) {
  std::error_code ignored;
  fs::create_directory((fs::path(draft_) / name).parent_path(), ignored);
  Descriptor file(open((draft_ + "/" + name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_bytes(file.get(), bytes) || !file.close()) refuse(path_, errno);
}

void OutputFolder::commit() {
  if (rename(draft_.c_str(), target_.c_str()) != 0) refuse(path_, errno);
  draft_.clear();
}

}  // namespace hangtrace::inspector
