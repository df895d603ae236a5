#pragma once

#include <stdexcept>

namespace hangtrace::inspector {

// Ends the program with its message and exit code 2.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace hangtrace::inspector
