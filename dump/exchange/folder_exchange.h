// Ranks meet in HANGTRACE_DIR.
// The contract is that of Exchange.
#pragma once

#include "dump/exchange/exchange.h"
#include "dump/exchange/folder.h"

namespace hangtrace {

class FolderExchange final : public Exchange {
 public:
  FolderExchange(const std::string& path, Warn warn)
      : folder_(path, warn, "ranks cannot be compared, and each will speak for itself") {}

  [[nodiscard]] std::string where() const override { return folder_.path(); }
  bool put(const Snapshot& snapshot) override { return write(file_name(snapshot), encode(snapshot)); }
  std::vector<std::string> list() override;
  void get(std::span<const std::string> names, Want want, const Take& take) override;
  void put_note(std::span<const std::string> names, std::string_view bytes) override;
  std::optional<std::string> get_note(const std::string& name) override;
  bool claim(const std::string& name) override;

 private:
  bool write(const std::string& name, std::string_view bytes);

  Folder folder_;
};

}  // namespace hangtrace
