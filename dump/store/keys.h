// How dumps lie in the store. docs/format.md describes the keys.
#pragma once

#include <functional>

#include "dump/format/codec.h"
#include "dump/store/connection.h"

namespace hangtrace::store {

// A dump's name is the one that its file would have.
struct DumpKey {
  uint64_t home = 0;
  std::string name;
};

std::string links_key(uint64_t communicator);
std::string note_key(std::string_view name);

// The commands that store a dump, cut to its share of the store.
std::vector<Command> put_dump(const Dump& dump);
std::vector<Command> remove_dump(const DumpKey& key);
std::vector<Command> link(uint64_t home, std::span<const uint64_t> communicators, Duration lifetime);

// The rest throw Error.
std::vector<uint64_t> all_homes(Connection& connection);
// These homes and communicators, and the homes that the communicators are linked to.
std::vector<uint64_t> linked_homes(Connection& connection, std::span<const uint64_t> known,
                                   std::span<const uint64_t> communicators);
std::vector<DumpKey> list(Connection& connection, std::span<const uint64_t> homes);
// Calls `take` with the index and the bytes of each dump that is there. With Want::Detail, a heartbeat is
// not.
void fetch(Connection& connection, std::span<const DumpKey> keys, Want want,
           const std::function<void(size_t, std::string_view)>& take);

}  // namespace hangtrace::store
