// Logs. The first part is text, and each later one the inside of a code, which gets a true checksum here.
#include "dump/log/code.h"
#include "dump/log/scanner.h"
#include "tests/fuzz/judge.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  const std::vector<std::string_view> parts = split(input);
  LogScanner scanner;
  scanner.feed(parts[0].substr(0, parts[0].size() / 2));
  scanner.feed(parts[0].substr(parts[0].size() / 2));
  for (size_t i = 1; i < parts.size(); ++i) scanner.feed(wrap_code(std::string(parts[i])));
  judge(std::move(scanner).finish().snapshots);
}

}  // namespace hangtrace::fuzz
