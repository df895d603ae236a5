// A progress bar on standard error, for work that turns out to be long.
#pragma once

#include <chrono>
#include <string>

namespace hangtrace::inspector {

// It shows only on a terminal, only after a moment, and is wiped when it ends. For one thread.
class Progress {
 public:
  Progress(std::string what, size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance();

  // For a verb that draws the whole screen itself.
  static void never_show() noexcept;

 private:
  std::string what_;
  size_t total_;
  size_t done_ = 0;
  bool possible_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace hangtrace::inspector
