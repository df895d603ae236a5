// What is read from a job's memory: machine code, CPython's line tables, and a module's dynamic symbols.
#include "shim/stacks/images.h"
#include "shim/stacks/prologue.h"
#include "shim/stacks/python_lines.h"
#include "tests/fuzz/judge.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  if (bytes.empty()) return;
  const size_t place = bytes.back() % bytes.size();
  x86::frame_pointer_distance(bytes, place);
  x86::ends_with_call(bytes);
  python::line_offset_in_pairs(bytes, static_cast<int64_t>(place));
  python::line_offset_in_entries(bytes, static_cast<int64_t>(place));

  const auto begin = reinterpret_cast<uint64_t>(bytes.data());
  const AddressRange all{begin, begin + bytes.size()};
  Frame frame{.offset = place};
  name_functions({.extent = all, .bias = begin, .dynamic = all}, {&frame});
}

}  // namespace hangtrace::fuzz
