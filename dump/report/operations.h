// How a report's rows name an operation and its communicator.
#pragma once

#include <map>
#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

// Whether it is part of a launch of sends and receives that reaches every other member.
bool is_all_to_all(const RankOperation& at);

class OperationWords {
 public:
  explicit OperationWords(const Report& report) : report_(report) {}

  // With its arguments and call site. `whole` puts an all-to-all in the place of one of its calls.
  std::string operation(const RankOperation& at, bool with_communicator, bool whole = false);
  const std::string& group(const RankOperation& at);
  // Where the communicators were made that have been mentioned and have no name.
  [[nodiscard]] const std::vector<std::string>& births() const noexcept { return births_; }

 private:
  const Report& report_;
  std::map<uint64_t, std::string> groups_;  // by id
  std::vector<std::string> births_;
};

}  // namespace hangtrace
