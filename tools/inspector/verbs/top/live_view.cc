#include "tools/inspector/verbs/top/live_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include "dump/report/words.h"
#include "tools/inspector/terminal/progress.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/top/screen.h"
#include "tools/inspector/verbs/top/watcher.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector::top {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kWhileLooking = 20ms;
constexpr auto kBetweenDraws = 500ms;
constexpr auto kSlowLook = 3s;
constexpr size_t kWarningLines = 3;

class LiveView {
 public:
  LiveView(const Selection& selection, Duration interval)
      : watcher_(std::make_shared<Watcher>(selection)), interval_(interval) {}

  void run() {
    for (Event event = Event::Redraw; event != Event::Quit; event = screen_.await(patience())) {
      scroll(event);
      const bool news = take_look();
      if (!look_.valid() && Clock::now() >= next_look_) start_look();
      if (news || event != Event::None || Clock::now() >= drawn_ + kBetweenDraws)
        draw(event == Event::Redraw);
    }
  }

 private:
  [[nodiscard]] std::chrono::milliseconds patience() const {
    const auto rest = std::chrono::ceil<std::chrono::milliseconds>(next_look_ - Clock::now());
    return look_.valid() ? kWhileLooking : std::clamp(rest, 0ms, kBetweenDraws);
  }

  void start_look() {
    std::packaged_task<Board()> task([watcher = watcher_] { return watcher->look(); });
    look_ = task.get_future();
    look_started_ = Clock::now();
    std::thread(std::move(task)).detach();
  }

  bool take_look() {
    if (!look_.valid() || look_.wait_for(0s) != std::future_status::ready) return false;
    const Clock::time_point now = Clock::now();
    next_look_ = look_started_ + interval_;
    try {
      board_ = look_.get();
      board_time_ = now;
      problem_.clear();
      // A large job's store or file system gets at least as much rest as work.
      next_look_ = std::max(next_look_, now + std::min<Duration>(now - look_started_, kSlowLook));
    } catch (const std::exception& error) {
      problem_ = printable(error.what());
    }
    return true;
  }

  void scroll(Event event) {
    const size_t step = event == Event::Up || event == Event::Down ? 1 : std::max<size_t>(page_, 1);
    if (event == Event::Down || event == Event::PageDown) first_ += step;
    if (event == Event::Up || event == Event::PageUp) first_ -= std::min(first_, step);
  }

  [[nodiscard]] std::string warning() const {
    if (!board_) return problem_.empty() ? "reading..." : "waiting for a job: " + problem_;
    if (problem_.empty() && (!look_.valid() || Clock::now() < look_started_ + kSlowLook)) return "";
    return fmt::format("this frame is {} s old: {}", (Clock::now() - board_time_) / 1s,
                       problem_.empty() ? "still reading" : problem_);
  }

  void draw(bool even_if_same) {
    const TerminalSize size = terminal_size(stdout).value_or(TerminalSize{80, 24});
    const size_t body = size.rows - (size.rows > 2 ? 1 : 0);
    std::vector<Line> lines;
    for (const std::string& text : wrap(warning(), size.columns)) {
      if (lines.size() < std::min(kWarningLines, body))
        lines.push_back({clip(text, size.columns), Style::Warning});
    }
    if (board_)
      std::ranges::move(frame_lines(*board_, {size.columns, body - lines.size()}, first_),
                        std::back_inserter(lines));
    lines.resize(body);
    const std::string scrolled = first_ != 0 ? fmt::format(" ({} above)", first_) : "";
    const std::string footer =
        fmt::format("q quits, arrows scroll the ranks{}; every {}", scrolled, duration_text(interval_));
    if (body < size.rows) lines.push_back({clip(footer, size.columns), Style::Faint});
    // Drawing clears what the user has selected, in some terminals.
    if (even_if_same || lines != lines_) screen_.draw(lines);
    lines_ = std::move(lines);
    page_ = body / 3;
    drawn_ = Clock::now();
  }

  Screen screen_;
  std::shared_ptr<Watcher> watcher_;
  Duration interval_;
  std::future<Board> look_;
  Clock::time_point look_started_;
  Clock::time_point next_look_;
  std::optional<Board> board_;
  Clock::time_point board_time_;
  std::string problem_;  // why the last look failed
  size_t first_ = 0;
  size_t page_ = 0;
  std::vector<Line> lines_;
  Clock::time_point drawn_;
};

}  // namespace

void run_live_view(const Selection& selection, Duration interval) {
  Progress::never_show();
  LiveView(selection, interval).run();
  std::_Exit(kExitHealthy);
}

}  // namespace hangtrace::inspector::top
