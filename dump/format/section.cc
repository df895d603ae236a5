#include "dump/format/section.h"

#include "dump/format/wire.h"

namespace hangtrace {
namespace {

constexpr size_t kPieceRead = size_t{256} << 10;

}  // namespace

void Checksum::add(std::string_view piece) {
  constexpr size_t kWord = sizeof(uint64_t);
  const size_t lacking = std::min(kWord - rest_.size(), piece.size());
  rest_ += piece.substr(0, lacking);
  if (rest_.size() < kWord) return;
  piece.remove_prefix(lacking);
  const size_t whole = piece.size() / kWord * kWord;
  hash_ = add_bytes(add_bytes(hash_, rest_.data(), kWord), piece.data(), whole);
  rest_ = piece.substr(whole);
}

uint64_t Checksum::value() const noexcept { return add_bytes(hash_, rest_.data(), rest_.size()); }

std::string_view SectionReader::hold(size_t size) {
  if (held_.size() - taken_ < size) {
    held_.erase(0, std::exchange(taken_, 0));
    const size_t before = held_.size();
    const size_t more = std::min(unread_, std::max(size - before, kPieceRead));
    fill_(before + more, held_);
    checksum_.add(std::string_view(held_).substr(before));
    unread_ -= held_.size() - before;
    if (held_.size() < size) throw FormatError("truncated");
  }
  return std::string_view(held_).substr(taken_, size);
}

SectionReader::Field SectionReader::peek(size_t limit) try {
  const std::string_view start = hold(std::min<size_t>(limit, 2 * size_t{protozero::max_varint_length}));
  protozero::pbf_reader in(start.data(), start.size());
  in.next();
  Field field{in.tag(), in.wire_type() == protozero::pbf_wire_type::length_delimited};
  if (!field.has_length) in.skip();
  const char* next = in.data().data();
  const uint64_t length = field.has_length ? protozero::decode_varint(&next, next + in.length()) : 0;
  field.header = static_cast<size_t>(next - start.data());
  if (length > limit - field.header) throw protozero::end_of_buffer_exception();
  field.size = field.header + length;
  return field;
} catch (const protozero::exception& error) {
  throw FormatError(std::string("corrupt: ") + error.what());
}

std::string_view SectionReader::take(size_t size) {
  const std::string_view bytes = hold(size);
  taken_ += size;
  return bytes;
}

void SectionReader::verify(uint64_t checksum) {
  while (left() != 0) take(std::min(left(), kPieceRead));
  if (checksum_.value() != checksum) throw FormatError("corrupt: wrong checksum");
}

}  // namespace hangtrace
