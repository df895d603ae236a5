// Any file, as if from a pipe: compressed files and archives, and what is in them.
#include "tests/fuzz/judge.h"
#include "tools/inspector/input/readers.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  const auto more = [&](std::span<char> buffer) {
    const size_t size = input.copy(buffer.data(), buffer.size());
    input.remove_prefix(size);
    return size;
  };
  judge(inspector::read_input({.path = "input", .more = more, .stream = true}, Want::Detail).snapshots);
}

}  // namespace hangtrace::fuzz
