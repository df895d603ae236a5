// Finds what PyTorch, torchrun and ncclras have printed in a log, whatever is around it. For one thread.
#pragma once

#include "tools/inspector/printed/ras.h"
#include "tools/inspector/printed/torch_lines.h"

namespace hangtrace::printed {

struct Extract {
  std::deque<TorchEvent> events;
  std::optional<RasStatus> ras;

  [[nodiscard]] bool empty() const noexcept { return events.empty() && !ras; }
};

// Its memory has a bound, however long the log or its lines are.
class Scanner {
 public:
  // The log may be split anywhere.
  void feed(std::string_view bytes);
  Extract finish() &&;

 private:
  void read_record(std::string_view line);
  void read_lines(std::string_view text);

  PlainText plain_;
  std::string text_;  // a line that has not ended
  TorchLines torch_;
  RasText ras_text_;
  RasJson ras_json_;
};

}  // namespace hangtrace::printed
