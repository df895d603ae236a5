// Finds the lines of stuck_line.h in a log, whatever a launcher or a terminal has put around them.
// For one thread. Damage is counted, never thrown.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dump/format/snapshot.h"
#include "dump/log/plain_text.h"

namespace hangtrace {

struct Log {
  std::vector<Snapshot> snapshots;  // from the last line of each process
  size_t damaged = 0;               // lines that were cut or mixed with other output
  size_t too_new = 0;               // lines in a later version of the format
  bool lost_a_wait = false;         // a stuck line cannot be read, and nothing later from its process can
};

// It looks for codes and not for lines, so prefixes, line ends and JSON wrappers do not matter. Its memory
// grows with the number of processes alone.
class LogScanner {
 public:
  // The log may be split anywhere.
  void feed(std::string_view bytes);
  Log finish() &&;

 private:
  void scan(bool at_end);
  void read_words(std::string_view text);
  void read_code(std::string_view text);

  std::string text_;  // not yet scanned
  PlainText plain_;
  size_t words_ = 0;
  size_t codes_ = 0;
  size_t read_ = 0;
  size_t too_new_ = 0;
  std::unordered_map<uint64_t, Snapshot> latest_;        // by instance
  std::unordered_map<std::string, uint64_t> instances_;  // by process_text()
  std::unordered_map<std::string, bool> unread_;         // words that await their code; true for a stuck line
};

}  // namespace hangtrace
