// Dumps. The parts are pairs of a state and a detail, which get a true preamble here.
#include "dump/format/codec.h"
#include "tests/fuzz/judge.h"

namespace hangtrace::fuzz {
namespace {

std::string sealed(std::string_view state, std::string_view detail) {
  const uint64_t words[] = {uint64_t{state.size()} << 32 | 1, detail.size(),
                            hash_bytes(state.data(), state.size()), hash_bytes(detail.data(), detail.size())};
  std::string bytes = "HTDUMP\r\n";
  return bytes.append(reinterpret_cast<const char*>(words), sizeof words).append(state).append(detail);
}

}  // namespace

void consume(std::string_view input) {
  const std::vector<std::string_view> parts = split(input);
  std::vector<Snapshot> snapshots;
  if (parts.size() == 1) snapshots = decode(input).snapshots;
  for (size_t i = 0; i + 1 < parts.size(); i += 2)
    std::ranges::move(decode(sealed(parts[i], parts[i + 1])).snapshots, std::back_inserter(snapshots));
  judge(snapshots);
}

}  // namespace hangtrace::fuzz
