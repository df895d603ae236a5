// Where ranks meet: a folder, or a store.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dump/format/names.h"
#include "dump/protocol/step.h"

namespace hangtrace {

// Tells the user of a failure.
using Warn = void (*)(std::string_view text);

// For one thread, except `hasten`. Any call may block. The first failure gets a warning, and later calls
// try afresh. Dumps go by their file names.
class Exchange {
 public:
  using Take = std::function<void(size_t index, Dump dump)>;

  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  // As the inspector takes it.
  [[nodiscard]] virtual std::string where() const = 0;

  // Whether a read may give what was there a while ago.
  [[nodiscard]] virtual bool may_lag() const noexcept = 0;

  // Readers see the old dump or the new, never a mixture.
  virtual bool put(const Dump& dump) = 0;
  virtual void remove(const std::string& name) = 0;
  // A job has no name that all its processes know, but each knows its communicators. So a dump goes under its
  // author's first one, its home, and a link leads there from another.
  virtual void link(uint64_t home, std::span<const uint64_t> communicators) = 0;
  // The dumps under these homes, and under the communicators and the homes that are linked to them.
  virtual std::optional<std::vector<std::string>> list(std::span<const uint64_t> homes,
                                                       std::span<const uint64_t> communicators) = 0;
  // Calls `take` for each dump that can be read.
  virtual void get(std::span<const std::string> names, Want want, const Take& take) = 0;

  virtual void put_notes(std::span<const Note> notes) = 0;
  // A note that is not there is empty.
  virtual std::optional<std::string> get_note(const std::string& name) = 0;
  // True for only one of all who ask for the name. If that cannot be told, speaking twice beats silence.
  virtual bool claim(const std::string& name) = 0;

  // No call follows for a while.
  virtual void pause() noexcept {}
  // The process is exiting, so no call should wait long after `delay` from now.
  virtual void hasten(Duration /*delay*/) noexcept {}

  // Grows whenever a call fails. Others may then have failed too, and their silence proves nothing.
  [[nodiscard]] uint64_t failures() const noexcept { return failures_; }

 protected:
  // Returns whether it is the first.
  bool count_failure() noexcept { return failures_++ == 0; }

 private:
  uint64_t failures_ = 0;
};

}  // namespace hangtrace
