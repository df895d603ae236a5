// Where ranks meet: a folder, or a store.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dump/format/codec.h"
#include "dump/format/names.h"

namespace hangtrace {

// Tells the user of a failure.
using Warn = void (*)(std::string_view text);

// For one thread, except `hasten`. Any call may block. The first failure gets a warning, and later calls
// try afresh. Dumps go by their file names.
class Exchange {
 public:
  using Take = std::function<void(size_t index, Snapshot snapshot)>;

  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  // As the inspector takes it.
  [[nodiscard]] virtual std::string where() const = 0;

  // Readers see the old dump or the new, never a mixture. A process's first is its own.
  virtual bool put(const Snapshot& snapshot) = 0;
  // Names that include this job's dumps, as far as `follow` has led.
  virtual std::vector<std::string> list() = 0;
  // Looks for more members of these communicators. Returns whether `list` may now say more.
  virtual bool follow(std::span<const uint64_t> /*communicators*/) { return false; }
  // Calls `take` for each dump that can be read.
  virtual void get(std::span<const std::string> names, Want want, const Take& take) = 0;

  virtual void put_note(std::span<const std::string> names, std::string_view bytes) = 0;
  virtual std::optional<std::string> get_note(const std::string& name) = 0;
  // True for only one of all who ask for the name. If that cannot be told, speaking twice beats silence.
  virtual bool claim(const std::string& name) = 0;

  // How long to put off the next calls, so that a large job's do not all come at the same moment.
  virtual Duration stagger() { return {}; }
  // No call follows for a while.
  virtual void pause() noexcept {}
  // The process is exiting, so calls should not wait long.
  virtual void hasten() noexcept {}

  // Grows whenever a call fails. Others may then have failed too, and their silence proves nothing.
  [[nodiscard]] uint64_t failures() const noexcept { return failures_; }

 protected:
  // Returns whether it is the first.
  bool count_failure() noexcept { return failures_++ == 0; }

 private:
  uint64_t failures_ = 0;
};

}  // namespace hangtrace
