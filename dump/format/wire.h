// Structures in the Protocol Buffers wire format. A structure takes part through a specialisation of
// Schema whose `fields(value, visit)` calls `visit(number, member)` for each member.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "dump/format/codec.h"

namespace hangtrace::wire {

template <class T>
struct Schema;

template <class T>
constexpr bool kIsVector = false;
template <class T>
constexpr bool kIsVector<std::vector<T>> = true;

// Whether equal lists of it come again and again, so that a reader does well to remember the last few.
template <class T>
constexpr bool kRecurs = false;

// Bounds the memory that a small file of empty elements can claim.
constexpr size_t kMaxElements = size_t{1} << 21;

template <class T>
std::string serialize(const T& value);
template <class T>
void parse(std::string_view bytes, T& value);

// Zero is left out, except where a member's default may be something else or it is one of many.
template <class T>
void put(protozero::pbf_writer& out, uint32_t number, const T& value, bool always = false) {
  if constexpr (kIsVector<T>) {
    for (const auto& element : value) put(out, number, element, true);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (always || !value.empty()) out.add_bytes(number, value);
  } else if constexpr (std::is_same_v<T, Duration>) {
    put(out, number, static_cast<uint64_t>(value.count()));
  } else if constexpr (std::is_class_v<T>) {
    out.add_bytes(number, serialize(value));
  } else if constexpr (std::is_signed_v<T>) {
    out.add_sint64(number, value);
  } else if (always || static_cast<uint64_t>(value) != 0) {
    out.add_uint64(number, static_cast<uint64_t>(value));
  }
}

// For a schema: one bit of an enumeration as a field of its own.
template <class Bits>
void visit_bit(uint32_t number, Bits& bits, std::remove_const_t<Bits> bit, auto&& visit) {
  bool set = (static_cast<unsigned>(bits) & static_cast<unsigned>(bit)) != 0;
  visit(number, set);
  if constexpr (!std::is_const_v<Bits>) {
    if (set) bits = static_cast<Bits>(static_cast<unsigned>(bits) | static_cast<unsigned>(bit));
  }
}

// How often the field that `in` is at comes in a row, which is how a writer lays out a list.
inline size_t run_length(protozero::pbf_reader in) {
  const uint32_t number = in.tag();
  size_t count = 1;
  for (in.skip(); count < kMaxElements && in.next() && in.tag() == number; in.skip()) ++count;
  return count;
}

template <class T>
void get(protozero::pbf_reader& in, T& value);

// Reads the whole run of elements that `in` is at.
template <class T>
void get_recurring(protozero::pbf_reader& in, std::vector<T>& list) {
  struct Run {
    std::string bytes;
    std::vector<T> list;
  };
  thread_local std::array<Run, 16> runs;
  thread_local size_t oldest = 0;
  const std::string_view rest(in.data().data(), in.data().size());
  const auto is_next = [&](const Run& run) { return !run.bytes.empty() && rest.starts_with(run.bytes); };
  if (const auto known = std::ranges::find_if(runs, is_next); known != runs.end()) {
    list = known->list;
    in = {rest.data() + known->bytes.size(), rest.size() - known->bytes.size()};
    return;
  }
  list.resize(run_length(in));
  for (T& element : list) {
    if (&element != list.data()) in.next();
    get(in, element);
  }
  runs[oldest++ % runs.size()] = {std::string(rest.substr(0, rest.size() - in.length())), list};
}

template <class T>
void get(protozero::pbf_reader& in, T& value) {
  if constexpr (kIsVector<T>) {
    if (value.size() >= kMaxElements) throw FormatError("corrupt: a list is too long");
    if constexpr (kRecurs<typename T::value_type>) {
      if (value.empty()) {
        get_recurring(in, value);
        return;
      }
    }
    if (value.empty()) value.reserve(run_length(in));
    get(in, value.emplace_back());
  } else if constexpr (std::is_class_v<T> && !std::is_same_v<T, Duration>) {
    if (in.wire_type() != protozero::pbf_wire_type::length_delimited) throw FormatError("corrupt: bad field");
    const protozero::data_view view = in.get_view();
    if constexpr (std::is_same_v<T, std::string>) {
      value.assign(view.data(), view.size());
    } else {
      parse({view.data(), view.size()}, value);
    }
  } else {
    if (in.wire_type() != protozero::pbf_wire_type::varint) throw FormatError("corrupt: bad field");
    if constexpr (std::is_same_v<T, Duration>) {
      // Sums and differences of a few durations cannot overflow.
      value = Duration(static_cast<int64_t>(std::min(in.get_uint64(), uint64_t{3} << 60)));
    } else if constexpr (std::is_signed_v<T>) {
      value = static_cast<T>(in.get_sint64());
    } else {
      value = static_cast<T>(in.get_uint64());
    }
  }
}

template <class T>
std::string serialize(const T& value) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  Schema<T>::fields(value, [&](uint32_t number, const auto& member) { put(out, number, member); });
  return bytes;
}

// `take` has to read or skip the field that it is given. Throws FormatError.
void for_each_field(std::string_view bytes, auto&& take) try {
  for (protozero::pbf_reader in(bytes.data(), bytes.size()); in.next();) take(in);
} catch (const protozero::exception& error) {
  throw FormatError(std::string("corrupt: ") + error.what());
}

// Skips a field that it does not know.
template <class T>
void get_member(protozero::pbf_reader& in, T& value) {
  const uint32_t wanted = in.tag();
  bool known = false;
  Schema<T>::fields(value, [&](uint32_t number, auto& member) {
    if (number != wanted) return;
    get(in, member);
    known = true;
  });
  if (!known) in.skip();
}

template <class T>
void parse(std::string_view bytes, T& value) {
  for_each_field(bytes, [&](protozero::pbf_reader& in) { get_member(in, value); });
}

}  // namespace hangtrace::wire
