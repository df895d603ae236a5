// Snapshots as bytes. docs/format.md describes the result.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include "dump/format/files.h"
#include "dump/format/snapshot.h"

namespace hangtrace {

// Its message says, for a user, why some bytes are not a dump.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The message for bytes that do not even start as a dump does.
constexpr std::string_view kNotADump = "not a hangtrace dump";

constexpr size_t kMaxDumpSize = size_t{256} << 20;

std::string encode(const Snapshot& snapshot);

// These throw FormatError. The detail comes last in a dump, so a reader that does not want it stops early.
enum class Want : uint8_t { State, Detail };
Snapshot decode(std::string_view bytes, Want want = Want::Detail);
Snapshot read_dump(const Descriptor& file, Want want);

}  // namespace hangtrace
