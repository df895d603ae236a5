#include "dump/exchange/folder_exchange.h"

#include <cerrno>

namespace hangtrace {
namespace {

constexpr size_t kMaxNote = size_t{1} << 20;

}  // namespace

bool FolderExchange::write(const std::string& name, std::string_view bytes) {
  if (folder_.write(name, bytes)) return true;
  count_failure();
  return false;
}

std::vector<std::string> FolderExchange::list() {
  const Descriptor folder = folder_.open(false);
  std::optional<std::vector<std::string>> names = folder ? list_folder(folder) : std::nullopt;
  if (!names) count_failure();
  return std::move(names).value_or(std::vector<std::string>());
}

void FolderExchange::get(std::span<const std::string> names, Want want, const Take& take) {
  if (names.empty()) return;
  const Descriptor folder = folder_.open(false);
  for (size_t i = 0; i < names.size(); ++i) {
    const Descriptor file = open_in(folder, names[i]);
    // One file that cannot be opened, such as another user's, says nothing about the rest.
    if (!file && (!folder || errno == EMFILE || errno == ENFILE || errno == EIO)) count_failure();
    if (std::optional<Snapshot> snapshot = try_to_read(file, want)) take(i, std::move(*snapshot));
  }
}

void FolderExchange::put_note(std::span<const std::string> names, std::string_view bytes) {
  for (const std::string& name : names) write(name, bytes);
}

std::optional<std::string> FolderExchange::get_note(const std::string& name) {
  const Descriptor file = open_in(folder_.open(false), name);
  std::string bytes;
  if (!file || !read_up_to(file, kMaxNote, bytes)) return std::nullopt;
  return bytes;
}

bool FolderExchange::claim(const std::string& name) {
  const Descriptor folder = folder_.open(true);
  return !folder || create_in(folder, name) || errno != EEXIST;
}

}  // namespace hangtrace
