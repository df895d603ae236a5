#include "dump/format/codec.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "dump/format/schema.h"

namespace hangtrace {
namespace {

constexpr std::string_view kMagic = "HTDUMP\r\n";
constexpr uint32_t kVersion = 1;
constexpr size_t kMaxSnapshots = 1 << 16;

struct Preamble {
  char magic[8];
  uint32_t version;
  uint32_t state_size;
  uint32_t detail_size;
  uint32_t unused;
  uint64_t state_hash;
  uint64_t detail_hash;
};
static_assert(sizeof(Preamble) == 40 && std::endian::native == std::endian::little);

Preamble read_preamble(std::string_view bytes) {
  if (bytes.empty()) throw FormatError("empty file");
  if (!begins_as_a_dump(bytes)) throw FormatError("not a hangtrace dump");
  if (bytes.size() < sizeof(Preamble)) throw FormatError("truncated");
  Preamble preamble{};
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  if (preamble.version == 0) throw FormatError("corrupt: no version");
  if (preamble.version > kVersion) {
    throw FormatError("format version " + std::to_string(preamble.version) + " needs a newer hangtrace");
  }
  if (size_t{preamble.state_size} + preamble.detail_size > kMaxDumpSize) {
    throw FormatError("larger than the limit of 256 MiB");
  }
  return preamble;
}

std::string_view section(std::string_view bytes, size_t begin, size_t size, uint64_t hash) {
  if (bytes.size() < begin + size) throw FormatError("truncated");
  if (hash_bytes(bytes.data() + begin, size) != hash) throw FormatError("corrupt: wrong checksum");
  return bytes.substr(begin, size);
}

void require(bool condition, const char* what) {
  if (!condition) throw FormatError(std::string("corrupt: ") + what);
}

// The analysis indexes with these values and trusts them.
void check_state(const Snapshot& snapshot) {
  constexpr int32_t kMaxRanks = 1 << 24;
  require(snapshot.timeout > Duration::zero(), "no timeout");
  require(snapshot.launcher_size <= kMaxRanks, "too many ranks");
  for (const Membership& member : snapshot.memberships) {
    require(member.rank >= 0 && member.rank < member.size && member.size <= kMaxRanks, "bad rank");
  }
  for (const Channel& channel : snapshot.channels) {
    require(channel.membership < snapshot.memberships.size() && channel.flow <= Flow::Outside, "bad channel");
    require(std::ranges::is_sorted(channel.checkpoints, {}, &Checkpoint::position), "bad checkpoints");
  }
  for (const Operation& operation : snapshot.pending) {
    require(operation.channel < snapshot.channels.size(), "bad operation");
  }
}

void check_detail(const Snapshot& snapshot) {
  const Detail& detail = *snapshot.detail;
  const auto check_stack = [&](const Stack& stack) {
    for (const Frame& frame : stack.native) require(frame.module <= detail.modules.size(), "bad frame");
    for (const Frame& frame : stack.python) require(frame.module == 0, "bad frame");
    require(stack.exception.raised.module == 0, "bad frame");
  };
  for (const Operation& operation : detail.history) {
    require(operation.channel < snapshot.channels.size(), "bad operation");
  }
  for (const Shape& shape : detail.shapes) require(shape.channel < snapshot.channels.size(), "bad shape");
  for (const Site& site : detail.sites) check_stack(site.stack);
  for (const Thread& thread : detail.threads) check_stack(thread.stack);
  require(std::ranges::is_sorted(detail.sites, {}, &Site::id), "bad call sites");
}

// What a Dump adds to the fields of its author's Snapshot and Detail. A reader that does not know them sees
// the author alone.
enum Field : uint32_t { kNeighbour = 100, kBeat = 101, kRoundHeard = 102, kDetailIndex = 103 };

std::string seal(const std::string& state, const std::string& detail) {
  Preamble preamble{.version = kVersion,
                    .state_size = static_cast<uint32_t>(state.size()),
                    .detail_size = static_cast<uint32_t>(detail.size()),
                    .state_hash = hash_bytes(state.data(), state.size()),
                    .detail_hash = hash_bytes(detail.data(), detail.size())};
  kMagic.copy(preamble.magic, sizeof preamble.magic);
  return std::string(reinterpret_cast<const char*>(&preamble), sizeof preamble) + state + detail;
}

std::string detail_bytes(const Snapshot& snapshot) {
  return snapshot.detail ? wire::serialize(*snapshot.detail) : std::string();
}

void parse_states(std::string_view bytes, Dump& dump) {
  Snapshot author;
  dump.snapshots.emplace_back();
  wire::for_each_field(bytes, [&](protozero::pbf_reader& in) {
    switch (in.tag()) {
      case kNeighbour:
        if (dump.snapshots.size() >= kMaxSnapshots) throw FormatError("corrupt: a list is too long");
        wire::get(in, dump.snapshots);
        break;
      case kBeat:
        wire::get(in, dump.beat);
        break;
      case kRoundHeard:
        wire::get(in, dump.round_heard);
        break;
      default:
        wire::get_member(in, author);
        break;
    }
  });
  dump.snapshots.front() = std::move(author);
  std::ranges::for_each(dump.snapshots, check_state);
}

void parse_details(std::string_view bytes, Dump& dump) {
  size_t index = 0;
  const auto detail_of = [&](size_t owner) -> Detail& {
    require(owner < dump.snapshots.size(), "bad neighbour");
    std::shared_ptr<Detail>& detail = dump.snapshots[owner].detail;
    return *(detail ? detail : detail = std::make_shared<Detail>());
  };
  wire::for_each_field(bytes, [&](protozero::pbf_reader& in) {
    switch (in.tag()) {
      case kDetailIndex:
        wire::get(in, index);
        break;
      case kNeighbour:
        wire::get(in, detail_of(index));
        break;
      default:
        wire::get_member(in, detail_of(0));
        break;
    }
  });
  for (const Snapshot& snapshot : dump.snapshots) {
    if (snapshot.detail) check_detail(snapshot);
  }
}

}  // namespace

std::string encode(const Snapshot& snapshot) {
  return seal(wire::serialize(snapshot), detail_bytes(snapshot));
}

std::string encode(const Dump& dump) {
  std::string state = wire::serialize(dump.author());
  std::string detail = detail_bytes(dump.author());
  protozero::pbf_writer states(state);
  protozero::pbf_writer details(detail);
  wire::put(states, kBeat, dump.beat);
  wire::put(states, kRoundHeard, dump.round_heard);
  for (size_t index = 1; index < dump.snapshots.size(); ++index) {
    const Snapshot& neighbour = dump.snapshots[index];
    wire::put(states, kNeighbour, neighbour);
    if (!neighbour.detail) continue;
    wire::put(details, kDetailIndex, index);
    wire::put(details, kNeighbour, *neighbour.detail);
  }
  return seal(state, detail);
}

Dump decode(std::string_view bytes, Want want) {
  const Preamble preamble = read_preamble(bytes);
  Dump dump;
  parse_states(section(bytes, sizeof preamble, preamble.state_size, preamble.state_hash), dump);
  if (want == Want::Detail) {
    const size_t start = sizeof preamble + preamble.state_size;
    if (preamble.detail_size != 0)
      parse_details(section(bytes, start, preamble.detail_size, preamble.detail_hash), dump);
  }
  return dump;
}

Dump read_dump(const Descriptor& file, Want want, std::string start) {
  std::string bytes = std::move(start);
  const auto read_to = [&](size_t end) {
    if (!read_up_to(file, end, bytes)) throw FormatError(std::strerror(errno));
  };
  read_to(sizeof(Preamble));
  const Preamble preamble = read_preamble(bytes);
  read_to(sizeof preamble + preamble.state_size + (want == Want::Detail ? preamble.detail_size : 0));
  return decode(bytes, want);
}

std::optional<Dump> try_to_decode(std::string_view bytes, Want want) try {
  return decode(bytes, want);
} catch (const FormatError&) {
  return std::nullopt;
}

std::optional<Dump> try_to_read(const Descriptor& file, Want want) try {
  return file ? std::optional(read_dump(file, want)) : std::nullopt;
} catch (const FormatError&) {
  return std::nullopt;
}

bool begins_as_a_dump(std::string_view bytes) noexcept {
  return kMagic.starts_with(bytes.substr(0, kMagic.size()));
}

}  // namespace hangtrace
