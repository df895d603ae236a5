// The short texts that a job's processes read: their variables, one in each part, and the reporter's notice.
#include "dump/settings.h"

#include "dump/protocol/notice.h"
#include "shim/record/launcher.h"
#include "tests/fuzz/judge.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  const std::vector<std::string_view> parts = split(input);
  const std::vector<std::string> variables(parts.begin(), parts.end());
  std::vector<const char*> environment(variables.size() + 1);
  for (size_t i = 0; i < variables.size(); ++i) environment[i] = variables[i].c_str();
  if (read_settings(environment.data()).timeout <= Duration::zero() ||
      read_placement(environment.data()).job_name.size() > kMaxJobName)
    std::abort();
  store::hide_password(input);
  if (const auto notice = decode_notice(input); notice && !decode_notice(encode(*notice))) std::abort();
}

}  // namespace hangtrace::fuzz
