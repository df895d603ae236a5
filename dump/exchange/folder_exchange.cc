#include "dump/exchange/folder_exchange.h"

#include <cerrno>

namespace hangtrace {
namespace {

constexpr size_t kMaxNote = size_t{1} << 20;

}  // namespace

std::vector<std::string> dumps_among(std::vector<std::string> names, std::span<const uint64_t> homes,
                                     std::span<const uint64_t> communicators) {
  const std::unordered_set<uint64_t> followed(communicators.begin(), communicators.end());
  std::unordered_set<uint64_t> wanted = followed;
  wanted.insert(homes.begin(), homes.end());
  for (const std::string& name : names) {
    if (name.ends_with(kLinkSuffix) && followed.contains(owner_in(name))) wanted.insert(home_in(name));
  }
  std::erase_if(names, [&](const std::string& name) {
    return is_bookkeeping(name) || !wanted.contains(home_in(name));
  });
  return names;
}

bool FolderExchange::put(const Dump& dump) {
  if (folder_.write(file_name(dump.author()), Encoding(dump))) return true;
  count_failure();
  return false;
}

void FolderExchange::remove(const std::string& name) { folder_.remove(name); }

void FolderExchange::link(uint64_t home, std::span<const uint64_t> communicators) {
  for (const uint64_t communicator : communicators) {
    if (!linked_.contains(communicator) && (folder_.create(link_name(communicator, home)) || errno == EEXIST))
      linked_.insert(communicator);
  }
}

std::optional<std::vector<std::string>> FolderExchange::list(std::span<const uint64_t> homes,
                                                             std::span<const uint64_t> communicators) {
  if (auto names = folder_.list()) return dumps_among(std::move(*names), homes, communicators);
  count_failure();
  return std::nullopt;
}

// One file that cannot be opened, such as another user's, says nothing about the rest.
Descriptor FolderExchange::open(const std::string& name) {
  Descriptor file = folder_.open(name);
  if (!file && errno != ENOENT && errno != EACCES && errno != ELOOP && errno != ESTALE) count_failure();
  return file;
}

void FolderExchange::get(std::span<const std::string> names, Want want, const Take& take) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::optional<Dump> dump = try_to_read(open(names[i]), want)) take(i, std::move(*dump));
  }
}

void FolderExchange::put_notes(std::span<const Note> notes) {
  for (const Note& note : notes) {
    if (!folder_.write(note.name, note.bytes)) count_failure();
  }
}

std::optional<std::string> FolderExchange::get_note(const std::string& name) {
  const uint64_t failed = failures();
  const Descriptor file = open(name);
  std::string bytes;
  if (file ? !read_up_to(file, kMaxNote, bytes) : failures() != failed) return std::nullopt;
  return bytes;
}

bool FolderExchange::claim(const std::string& name) { return folder_.create(name) || errno != EEXIST; }

}  // namespace hangtrace
