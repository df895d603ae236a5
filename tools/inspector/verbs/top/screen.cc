#include "tools/inspector/verbs/top/screen.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <span>
#include <system_error>

namespace hangtrace::inspector::top {
namespace {

// The other screen, no cursor and no wrapping; and back.
constexpr std::string_view kBorrow = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kGiveBack = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";

constexpr int kAwaited[] = {SIGINT, SIGWINCH, SIGTSTP, SIGCONT};
constexpr int kFatal[] = {SIGHUP,  SIGQUIT, SIGILL,  SIGABRT, SIGBUS,  SIGFPE, SIGUSR1,
                          SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU};

constexpr std::pair<std::string_view, Event> kKeys[] = {
    {"q", Event::Quit},         {"Q", Event::Quit},           {"\x0c", Event::Redraw},
    {"k", Event::Up},           {"j", Event::Down},           {"\x1b[A", Event::Up},
    {"\x1b[B", Event::Down},    {"\x1bOA", Event::Up},        {"\x1bOB", Event::Down},
    {"\x1b[5~", Event::PageUp}, {"\x1b[6~", Event::PageDown}, {"\x1bOQ", Event::None}};  // F2

// A signal handler needs these.
std::atomic<bool> borrowed = false;
bool has_keyboard = false;
termios saved_modes;

bool write_all(std::string_view text) noexcept {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    pollfd output{STDOUT_FILENO, POLLOUT, 0};
    if (written < 0 && errno != EINTR && (errno != EAGAIN || poll(&output, 1, -1) < 0)) return false;
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

void borrow() noexcept {
  if (!borrowed) has_keyboard = tcgetattr(STDIN_FILENO, &saved_modes) == 0;
  borrowed = true;
  termios modes = saved_modes;
  modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  if (has_keyboard) tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  write_all(kBorrow);
}

void give_back() noexcept {
  if (!borrowed.exchange(false)) return;
  if (has_keyboard) tcsetattr(STDIN_FILENO, TCSANOW, &saved_modes);
  write_all(kGiveBack);
}

void die_of(int number) {
  give_back();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

sigset_t set_of(std::span<const int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

}  // namespace

Screen::Screen() {
  const sigset_t awaited = set_of(kAwaited);
  signals_ = Descriptor(signalfd(-1, &awaited, SFD_CLOEXEC));
  if (!signals_) throw std::system_error(errno, std::generic_category(), "cannot await signals");
  pthread_sigmask(SIG_BLOCK, &awaited, &old_mask_);
  for (const int number : kFatal) {
    if (std::signal(number, die_of) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  if (const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC)); nowhere) {
    stderr_ = Descriptor(dup(STDERR_FILENO));
    if (stderr_) dup2(nowhere.get(), STDERR_FILENO);
  }
  borrow();
}

Screen::~Screen() {
  give_back();
  if (stderr_) dup2(stderr_.get(), STDERR_FILENO);
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

// Each row is cleared before it is written: clearing after a full row would take its last character too.
void Screen::draw(const std::vector<Line>& lines) const {
  std::string text;
  for (size_t row = 0; row < lines.size(); ++row)
    text += fmt::format("\x1b[{};1H\x1b[K{}", row + 1, paint_(lines[row].style, lines[row].text));
  if (!write_all(text))
    throw std::system_error(errno, std::generic_category(), "cannot write to the terminal");
}

Event Screen::await(std::chrono::milliseconds timeout) {
  if (!keys_.empty()) return take_key();
  pollfd sources[] = {{signals_.get(), POLLIN, 0}, {has_keyboard ? STDIN_FILENO : -1, POLLIN, 0}};
  if (poll(sources, std::size(sources), static_cast<int>(timeout.count())) <= 0) return Event::None;
  if (sources[0].revents != 0) return take_signal();
  char bytes[256];
  const ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
  if (count <= 0) return count < 0 && (errno == EINTR || errno == EAGAIN) ? Event::None : Event::Quit;
  keys_.assign(bytes, count);
  return take_key();
}

Event Screen::take_signal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return Event::None;
  if (signal.ssi_signo == SIGINT) return Event::Quit;
  if (signal.ssi_signo == SIGTSTP) {
    give_back();
    const sigset_t stop = set_of(std::array{SIGTSTP});
    std::raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  }
  if (signal.ssi_signo != SIGWINCH) borrow();
  return Event::Redraw;
}

Event Screen::take_key() {
  const auto* key =
      std::ranges::find_if(kKeys, [&](const auto& one) { return keys_.starts_with(one.first); });
  const bool known = key != std::end(kKeys);
  keys_.erase(0, known ? key->first.size() : 1);
  return known ? key->second : Event::None;
}

}  // namespace hangtrace::inspector::top
