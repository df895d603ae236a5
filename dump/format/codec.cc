#include "dump/format/codec.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "dump/format/schema.h"
#include "dump/format/section.h"

namespace hangtrace {
namespace {

constexpr std::string_view kMagic = "HTDUMP\r\n";
constexpr uint32_t kVersion = 1;
constexpr size_t kMaxSnapshots = 1 << 16;
constexpr size_t kPieceWritten = size_t{1} << 20;
constexpr size_t kPieceOfState = 4096;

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

void put_states(auto& out, const Dump& dump) {
  wire::put_members(out, dump.author());
  wire::put(out, kBeat, dump.beat);
  wire::put(out, kRoundHeard, dump.round_heard);
  for (const Snapshot& neighbour : std::span(dump.snapshots).subspan(1))
    wire::put(out, kNeighbour, neighbour);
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

void parse_details(SectionReader& section, Dump& dump) {
  const auto detail_of = [&](size_t owner) -> Detail& {
    require(owner < dump.snapshots.size(), "bad neighbour");
    std::shared_ptr<Detail>& detail = dump.snapshots[owner].detail;
    return *(detail ? detail : detail = std::make_shared<Detail>());
  };
  for (size_t index = 0; section.left() != 0;) {
    const SectionReader::Field field = section.peek(section.left());
    if (field.number == kDetailIndex) {
      wire::for_each_field(section.take(field.size),
                           [&](protozero::pbf_reader& in) { wire::get(in, index); });
    } else if (field.number == kNeighbour) {
      Detail& detail = detail_of(index);
      require(field.has_length, "bad field");
      const size_t after = section.left() - field.size;
      section.take(field.header);
      while (section.left() != after)
        wire::parse(section.take(section.peek(section.left() - after).size), detail);
    } else {
      wire::parse(section.take(field.size), detail_of(0));
    }
  }
  for (const Snapshot& snapshot : dump.snapshots) {
    if (snapshot.detail) check_detail(snapshot);
  }
}

Dump read_sections(const SectionReader::Fill& fill, Want want) {
  std::string start;
  fill(sizeof(Preamble), start);
  const Preamble preamble = read_preamble(start);
  Dump dump;
  std::string state;
  fill(preamble.state_size, state);
  if (state.size() < preamble.state_size) throw FormatError("truncated");
  require(hash_bytes(state.data(), state.size()) == preamble.state_hash, "wrong checksum");
  parse_states(state, dump);
  if (want == Want::State || preamble.detail_size == 0) return dump;
  SectionReader details(fill, preamble.detail_size);
  try {
    parse_details(details, dump);
  } catch (const FormatError&) {
    // Damage says more than whatever the parser made of it.
    details.verify(preamble.detail_hash);
    throw;
  }
  details.verify(preamble.detail_hash);
  return dump;
}

void fill_from(std::string_view& rest, size_t size, std::string& bytes) {
  const std::string_view piece = rest.substr(0, size - bytes.size());
  bytes += piece;
  rest.remove_prefix(piece.size());
}

}  // namespace

void Encoding::put_details(auto& out) const {
  for (size_t index = 0; index < sizes_.size(); ++index) {
    if (!dump_.snapshots[index].detail) continue;
    if (index != 0) {
      wire::put(out, kDetailIndex, index);
      wire::put_header(out, kNeighbour, sizes_[index]);
    }
    if constexpr (std::is_same_v<decltype(out), wire::Counter&>) {
      out.size += sizes_[index];
    } else {
      wire::put_members(out, *dump_.snapshots[index].detail);
    }
  }
}

Encoding::Encoding(const Dump& dump) : dump_(dump) {
  wire::Writer states(kPieceOfState, [&](std::string_view piece) { state_ += piece; });
  put_states(states, dump);
  states.flush();
  for (const Snapshot& snapshot : dump.snapshots)
    sizes_.push_back(snapshot.detail ? wire::size_of(*snapshot.detail) : 0);
  wire::Counter details;
  put_details(details);
  detail_size_ = details.size;
}

size_t Encoding::size() const noexcept { return sizeof(Preamble) + state_.size() + detail_size_; }

// The checksum comes first and not every file system can go back, so the detail is encoded twice.
void Encoding::write(const Sink& sink) const {
  Checksum checksum(detail_size_);
  wire::Writer summed(std::min(detail_size_, kPieceWritten),
                      [&](std::string_view piece) { checksum.add(piece); });
  put_details(summed);
  summed.flush();
  Preamble preamble{.version = kVersion,
                    .state_size = static_cast<uint32_t>(state_.size()),
                    .detail_size = static_cast<uint32_t>(detail_size_),
                    .state_hash = hash_bytes(state_.data(), state_.size()),
                    .detail_hash = checksum.value()};
  kMagic.copy(preamble.magic, sizeof preamble.magic);
  wire::Writer out(std::min(size(), kPieceWritten), sink);
  out.add_bytes({reinterpret_cast<const char*>(&preamble), sizeof preamble});
  out.add_bytes(state_);
  put_details(out);
  out.flush();
}

std::string encode(const Dump& dump) {
  const Encoding encoding(dump);
  std::string bytes;
  bytes.reserve(encoding.size());
  encoding.write([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string encode(const Snapshot& snapshot) { return encode(Dump::of(snapshot)); }

Dump decode(std::string_view bytes, Want want) {
  return read_sections([&](size_t size, std::string& into) { fill_from(bytes, size, into); }, want);
}

Dump read_dump(const Descriptor& file, Want want, std::string_view start) {
  const auto fill = [&](size_t size, std::string& into) {
    fill_from(start, size, into);
    if (!read_up_to(file, size, into)) throw FormatError(std::strerror(errno));
  };
  return read_sections(fill, want);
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
