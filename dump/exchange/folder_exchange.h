// Ranks meet in HANGTRACE_DIR.
// The contract is that of Exchange.
#pragma once

#include <unordered_set>

#include "dump/exchange/exchange.h"
#include "dump/exchange/folder.h"

namespace hangtrace {

// What Exchange::list gives for a folder with these names.
std::vector<std::string> dumps_among(std::vector<std::string> names, std::span<const uint64_t> homes,
                                     std::span<const uint64_t> communicators);

class FolderExchange final : public Exchange {
 public:
  FolderExchange(const std::string& path, Warn warn)
      : folder_(path, warn, "ranks cannot be compared, and each will speak for itself") {}

  [[nodiscard]] std::string where() const override { return folder_.path(); }
  [[nodiscard]] bool may_lag() const noexcept override { return true; }
  bool put(const Dump& dump) override;
  void remove(const std::string& name) override;
  void link(uint64_t home, std::span<const uint64_t> communicators) override;
  std::optional<std::vector<std::string>> list(std::span<const uint64_t> homes,
                                               std::span<const uint64_t> communicators) override;
  void get(std::span<const std::string> names, Want want, const Take& take) override;
  void put_notes(std::span<const Note> notes) override;
  std::optional<std::string> get_note(const std::string& name) override;
  bool claim(const std::string& name) override;

 private:
  Descriptor open(const std::string& name);

  Folder folder_;
  std::unordered_set<uint64_t> linked_;
};

}  // namespace hangtrace
