#include "dump/log/code.h"

#include <algorithm>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <utility>

#include "dump/format/schema.h"

namespace hangtrace {

// Follows the detail, in the dump's own encoding. A reader that knows none stops before it.
struct CodeTrailer {
  struct Counts {
    uint32_t channel = 0;
    uint64_t captures = 0;
    uint64_t expanded = 0;
  };
  uint32_t limits = 0;
  std::vector<Counts> counts;
  std::string device_type;
  uint64_t in_stretch = 0;  // a bit for each pending operation
};

template <>
struct wire::Schema<CodeTrailer::Counts> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.channel);
    visit(2, value.captures);
    visit(3, value.expanded);
  }
};

template <>
struct wire::Schema<CodeTrailer> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.limits);
    visit(2, value.counts);
    visit(3, value.device_type);
    visit(4, value.in_stretch);
  }
};

namespace {

using std::chrono::milliseconds;

// A reader cannot skip a packed field that it does not know, so fields from after the first release go in the
// trailer.
constexpr std::string_view kOpening = "[ht1:";
// No escaping in JSON, a shell or a URL touches these.
constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
constexpr size_t kCheckSize = 4;

constexpr std::string_view kUuidPattern = "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr size_t kUuidSize = 16;

std::string to_digits(std::string_view bytes) {
  std::string text;
  uint32_t bits = 0;
  int held = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (held += 8; held >= 6; held -= 6) text += kDigits[bits >> (held - 6) & 63];
  }
  if (held > 0) text += kDigits[bits << (6 - held) & 63];
  return text;
}

std::string from_digits(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int held = 0;
  for (const char digit : text) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) throw FormatError("corrupt: not a digit");
    bits = bits << 6 | static_cast<uint32_t>(value);
    held += 6;
    if (held < 8) continue;
    held -= 8;
    bytes += static_cast<char>(bits >> held);
  }
  return bytes;
}

std::string check_of(std::string_view bytes) {
  const uint64_t hash = hash_bytes(bytes.data(), bytes.size());
  return {reinterpret_cast<const char*>(&hash), kCheckSize};
}

// Empty unless the UUID has the driver's form.
std::string pack_uuid(std::string_view uuid) {
  if (uuid.size() != kUuidPattern.size()) return {};
  std::string bytes(kUuidSize, '\0');
  for (size_t i = 0, nibble = 0; i < uuid.size(); ++i) {
    const size_t value = kHexDigits.find(uuid[i]);
    if (kUuidPattern[i] == 'x' ? value == std::string_view::npos : uuid[i] != kUuidPattern[i]) return {};
    if (kUuidPattern[i] != 'x') continue;
    char& byte = bytes[nibble++ / 2];
    byte = static_cast<char>(static_cast<uint8_t>(byte) << 4 | value);
  }
  return bytes;
}

std::string unpack_uuid(std::string_view bytes) {
  if (bytes.size() != kUuidSize) return {};
  std::string uuid(kUuidPattern);
  size_t nibble = 0;
  for (char& digit : uuid) {
    if (digit != 'x') continue;
    digit = kHexDigits[static_cast<uint8_t>(bytes[nibble / 2]) >> (nibble % 2 == 0 ? 4 : 0) & 15];
    ++nibble;
  }
  return uuid;
}

// A structure is a mask with a bit for each of the dump's field numbers, and then the fields that are not
// zero. That takes about half the room of the dump's tags and lengths. The result is empty for zero.
template <class T>
std::string pack(const T& value) {
  std::string bytes;
  const auto add = [&](uint64_t number) {
    if (number != 0) protozero::add_varint_to_buffer(&bytes, number);
  };
  if constexpr (wire::kIsVector<T>) {
    add(value.size());
    for (const auto& element : value) {
      const std::string packed = pack(element);
      bytes += packed.empty() ? std::string(1, '\0') : packed;
    }
  } else if constexpr (std::is_same_v<T, std::string>) {
    add(value.size());
    bytes += value;
  } else if constexpr (std::is_same_v<T, Duration>) {
    add(static_cast<uint64_t>(std::max(value, Duration{}) / milliseconds(1)));
  } else if constexpr (std::is_class_v<T>) {
    uint64_t mask = 0;
    std::string fields;
    wire::Schema<T>::fields(value, [&]<class Member>(uint32_t number, const Member& member) {
      const std::string packed = pack(member);
      if (!packed.empty()) mask |= uint64_t{1} << (number - 1);
      if (!std::is_same_v<Member, bool>) fields += packed;
    });
    add(mask);
    bytes += fields;
  } else if constexpr (std::is_signed_v<T>) {
    add(protozero::encode_zigzag64(value));
  } else {
    add(static_cast<uint64_t>(value));
  }
  return bytes;
}

uint64_t take_number(std::string_view& bytes) try {
  const char* next = bytes.data();
  const uint64_t number = protozero::decode_varint(&next, next + bytes.size());
  bytes.remove_prefix(static_cast<size_t>(next - bytes.data()));
  return number;
} catch (const protozero::exception&) {
  throw FormatError("corrupt: bad number");
}

template <class T>
void unpack(std::string_view& bytes, T& value, bool present = true) {
  uint64_t number = !present ? 0 : std::is_same_v<T, bool> ? 1 : take_number(bytes);
  if constexpr (wire::kIsVector<T> || std::is_same_v<T, std::string>) {
    if (number > bytes.size()) throw FormatError("corrupt: a list is too long");
    if constexpr (wire::kIsVector<T>) {
      for (value = {}; number > 0; --number) unpack(bytes, value.emplace_back());
    } else {
      value.resize(number);
      bytes.remove_prefix(bytes.copy(value.data(), number));
    }
  } else if constexpr (std::is_same_v<T, Duration>) {
    value = milliseconds(std::min(number, uint64_t{3} << 40));
  } else if constexpr (std::is_class_v<T>) {
    wire::Schema<T>::fields(value, [&](uint32_t field, auto& member) {
      const uint64_t bit = uint64_t{1} << (field - 1);
      unpack(bytes, member, (number & bit) != 0);
      number &= ~bit;
    });
    if (number != 0) throw FormatError("corrupt: bad field");
  } else if constexpr (std::is_signed_v<T>) {
    value = static_cast<T>(protozero::decode_zigzag64(number));
  } else {
    value = static_cast<T>(number);
  }
}

// A line has no room for so many operations that two would share one.
uint64_t bit_for(size_t pending) { return uint64_t{1} << pending % 64; }

CodeTrailer take_trailer(Snapshot& state) {
  CodeTrailer trailer{std::exchange(state.limits, 0), {}, std::exchange(state.device_type, {})};
  state.last_meetings.clear();
  state.usual_waits.clear();
  state.free_threads.clear();
  state.given_up = {};
  for (Membership& member : state.memberships) {
    member.name.clear();
    member.site = 0;
  }
  for (size_t index = 0; index < state.pending.size(); ++index) {
    state.pending[index].origin = 0;
    if (std::exchange(state.pending[index].in_stretch, false)) trailer.in_stretch |= bit_for(index);
  }
  for (uint32_t index = 0; index < state.channels.size(); ++index) {
    Channel& channel = state.channels[index];
    if (channel.captures != 0 || channel.expanded != 0)
      trailer.counts.push_back(
          {index, std::exchange(channel.captures, 0), std::exchange(channel.expanded, 0)});
  }
  return trailer;
}

void apply_trailer(const CodeTrailer& trailer, Snapshot& state) {
  state.limits = trailer.limits;
  state.device_type = trailer.device_type;
  for (size_t index = 0; index < state.pending.size(); ++index)
    state.pending[index].in_stretch = (trailer.in_stretch & bit_for(index)) != 0;
  for (const CodeTrailer::Counts& counts : trailer.counts) {
    if (counts.channel >= state.channels.size()) throw FormatError("corrupt: no such channel");
    state.channels[counts.channel].captures = counts.captures;
    state.channels[counts.channel].expanded = counts.expanded;
  }
}

}  // namespace

std::string to_code(const Snapshot& snapshot) {
  Snapshot state = snapshot;
  for (Device& device : state.devices) device.uuid = pack_uuid(device.uuid);
  const std::string trailer = wire::serialize(take_trailer(state));
  std::string detail = snapshot.detail ? pack(*snapshot.detail) : "";
  if (detail.empty() && !trailer.empty()) detail += '\0';
  return wrap_code(pack(state) + detail + trailer);
}

std::string wrap_code(const std::string& bytes) {
  return std::string(kOpening) + to_digits(bytes + check_of(bytes)) + kCodeClosing;
}

bool is_known_version(std::string_view code) noexcept { return code.starts_with(kOpening); }

Snapshot from_code(std::string_view code) {
  if (!is_known_version(code) || !code.ends_with(kCodeClosing)) throw FormatError("not a code");
  const std::string all = from_digits(code.substr(kOpening.size(), code.size() - kOpening.size() - 1));
  std::string_view bytes = std::string_view(all).substr(0, std::max(all.size(), kCheckSize) - kCheckSize);
  if (!all.ends_with(check_of(bytes))) throw FormatError("corrupt: wrong checksum");
  Snapshot snapshot;
  unpack(bytes, snapshot);
  if (!bytes.empty()) unpack(bytes, *(snapshot.detail = std::make_shared<Detail>()));
  CodeTrailer trailer;
  wire::parse(bytes, trailer);
  apply_trailer(trailer, snapshot);
  for (Device& device : snapshot.devices) device.uuid = unpack_uuid(device.uuid);
  snapshot.source = Source::LogLine;
  // A dump's reader checks the values that the analysis trusts.
  return decode(encode(snapshot)).author();
}

}  // namespace hangtrace
