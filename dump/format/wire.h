// Structures in the Protocol Buffers wire format. A structure takes part through a specialisation of
// Schema whose `fields(value, visit)` calls `visit(number, member)` for each member.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <functional>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "dump/format/codec.h"

namespace hangtrace::wire {

template <class T>
struct Schema;

template <class T>
constexpr bool kIsVector = false;
template <class T>
constexpr bool kIsVector<std::vector<T>> = true;
template <>
inline constexpr bool kIsVector<OperationList> = true;

// Whether equal lists of it come again and again, so that a reader does well to remember the last few.
template <class T>
constexpr bool kRecurs = false;

// Bounds the memory that a small file of empty elements can claim.
constexpr size_t kMaxElements = size_t{1} << 21;

// Counts the bytes that a Writer would be given.
struct Counter {
  size_t size = 0;

  void add_number(uint64_t number) noexcept {
    size += static_cast<size_t>(std::bit_width(number | 1) * 9 + 64) / 64;
  }
  void add_bytes(std::string_view bytes) noexcept { size += bytes.size(); }
};

// Passes bytes on in pieces of about the size that it is given.
class Writer {
 public:
  Writer(size_t piece, Sink sink)
      : buffer_(piece + protozero::max_varint_length, '\0'), sink_(std::move(sink)) {}

  void add_number(uint64_t number) {
    if (buffer_.size() - held_ < protozero::max_varint_length) flush();
    held_ += static_cast<size_t>(protozero::add_varint_to_buffer(buffer_.data() + held_, number));
  }
  void add_bytes(std::string_view bytes) {
    while (!bytes.empty()) {
      if (held_ == buffer_.size()) flush();
      const size_t copied = bytes.copy(buffer_.data() + held_, buffer_.size() - held_);
      held_ += copied;
      bytes.remove_prefix(copied);
    }
  }
  // The last call must be this.
  [[gnu::noinline]] void flush() { sink_({buffer_.data(), std::exchange(held_, 0)}); }

 private:
  std::string buffer_;
  size_t held_ = 0;
  Sink sink_;
};

template <class T>
void put_members(auto& out, const T& value);
template <class T>
void parse(std::string_view bytes, T& value);

template <class T>
size_t size_of(const T& value) {
  Counter counter;
  put_members(counter, value);
  return counter.size;
}

// What comes before a text or a structure of that size.
void put_header(auto& out, uint32_t number, size_t size) {
  out.add_number(number << 3 | static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited));
  out.add_number(size);
}

template <class Out>
void put_history(Out& out, uint32_t number, const OperationList& operations);

// Zero is left out, except where a member's default may be something else or it is one of many.
template <class Out, class T>
void put(Out& out, uint32_t number, const T& value, bool always = false) {
  if constexpr (std::is_same_v<T, OperationList>) {
    put_history(out, number, value);
  } else if constexpr (kIsVector<T>) {
    for (const auto& element : value) put(out, number, element, true);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (always || !value.empty()) put_header(out, number, value.size());
    out.add_bytes(value);
  } else if constexpr (std::is_same_v<T, Duration>) {
    put(out, number, static_cast<uint64_t>(value.count()));
  } else if constexpr (std::is_class_v<T>) {
    const size_t size = size_of(value);
    put_header(out, number, size);
    if constexpr (std::is_same_v<Out, Counter>) {
      out.size += size;
    } else {
      put_members(out, value);
    }
  } else if constexpr (std::is_signed_v<T>) {
    out.add_number(number << 3);
    out.add_number(protozero::encode_zigzag64(value));
  } else if (always || static_cast<uint64_t>(value) != 0) {
    out.add_number(number << 3);
    out.add_number(static_cast<uint64_t>(value));
  }
}

// Most of a dump's bytes. They take a third less time once the schema is unrolled.
template <class Out>
[[gnu::flatten]] void put_history(Out& out, uint32_t number, const OperationList& operations) {
  for (const Operation& operation : operations) put(out, number, operation);
}

template <class T>
void put_members(auto& out, const T& value) {
  Schema<T>::fields(value, [&](uint32_t number, const auto& member) { put(out, number, member); });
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
    if constexpr (requires { value.reserve(0); }) {
      if (value.empty()) value.reserve(run_length(in));
    }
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
  Writer out(size_of(value), [&](std::string_view piece) { bytes += piece; });
  put_members(out, value);
  out.flush();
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
