// Snapshots as bytes. docs/format.md describes the result.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "dump/base/files.h"
#include "dump/format/snapshot.h"

namespace hangtrace {

// Its message says, for a user, why some bytes are not a dump.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

constexpr size_t kMaxDumpSize = size_t{256} << 20;

using Sink = std::function<void(std::string_view piece)>;

// A dump's bytes, which are made as they are written. The dump must outlive it.
class Encoding {
 public:
  explicit Encoding(const Dump& dump);
  explicit Encoding(const Dump&& dump) = delete;

  [[nodiscard]] size_t size() const noexcept;
  void write(const Sink& sink) const;

 private:
  void put_details(auto& out) const;

  const Dump& dump_;
  std::string state_;
  std::vector<size_t> sizes_;  // of each snapshot's detail
  size_t detail_size_ = 0;     // of the section
};

std::string encode(const Dump& dump);
std::string encode(const Snapshot& snapshot);

// These throw FormatError. The detail comes last in a dump, so a reader that does not want it stops early.
enum class Want : uint8_t { State, Detail };
Dump decode(std::string_view bytes, Want want = Want::Detail);
// Blocks as the file does. `start` is what has been read from it already. It holds only a piece of the
// detail's bytes at a time.
Dump read_dump(const Descriptor& file, Want want, std::string_view start = {});

// These give nothing in place of throwing.
std::optional<Dump> try_to_decode(std::string_view bytes, Want want);
std::optional<Dump> try_to_read(const Descriptor& file, Want want);

// Whether the bytes could be the start of a dump.
bool begins_as_a_dump(std::string_view bytes) noexcept;

}  // namespace hangtrace
