#include "shim/base/process_status.h"

#include <charconv>

#include "dump/base/files.h"

namespace hangtrace {

ProcessStatus::ProcessStatus(const std::string& pid) {
  const std::string text = read_file("/proc/" + pid + "/stat", 4096).value_or("");
  // Fields are numbered as in proc(5). The second is the name, which may hold anything.
  const auto read_field = [&](int number, uint64_t& value) {
    size_t at = text.rfind(')');
    for (int field = 2; field < number && at != std::string::npos; ++field) at = text.find(' ', at + 1);
    if (at != std::string::npos) std::from_chars(text.data() + at + 1, text.data() + text.size(), value);
  };
  read_field(4, parent);
  read_field(22, start_ticks);
  read_field(52, wait_status);
}

}  // namespace hangtrace
