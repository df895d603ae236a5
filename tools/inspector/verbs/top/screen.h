// The whole terminal, borrowed. It is given back on every way out but SIGKILL, and while suspended.
#pragma once

#include <chrono>
#include <csignal>

#include "dump/base/files.h"
#include "tools/inspector/verbs/top/frame.h"

namespace hangtrace::inspector::top {

enum class Event : uint8_t { None, Quit, Redraw, Up, Down, PageUp, PageDown };

// At most one at a time, made before any other thread starts. Standard error is muted while it lives.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // The lines must fit.
  void draw(const std::vector<Line>& lines) const;
  Event await(std::chrono::milliseconds timeout);

 private:
  Event take_signal();
  Event take_key();

  Paint paint_{stdout};
  sigset_t old_mask_{};
  Descriptor signals_;
  Descriptor stderr_;
  std::string keys_;  // read, and not yet taken
};

}  // namespace hangtrace::inspector::top
