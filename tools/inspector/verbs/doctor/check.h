// One line of the doctor's answer.
#pragma once

#include <cstdint>
#include <string>

namespace hangtrace::inspector::doctor {

enum class Status : uint8_t {
  Ok,
  Warning,  // the job is traced, with less than the full evidence
  Problem,  // it is not traced, or its ranks cannot be compared
};

struct Check {
  std::string name;
  Status status = Status::Ok;
  std::string text;
};

}  // namespace hangtrace::inspector::doctor
