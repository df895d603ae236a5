#include "shim/watchdog/worker.h"

#include <gtest/gtest.h>

#include <future>

#include "shim/base/output.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

TEST(Worker, WarnsOnceOfAStepThatThrowsAndGoesOn) {
  testing::internal::CaptureStderr();
  std::promise<void> recovered;
  int steps = 0;
  Worker worker;
  ASSERT_TRUE(worker.start("unlucky", [&]() -> Clock::duration {
    if (++steps < 3) throw std::runtime_error("no luck");
    recovered.set_value();
    return 1h;
  }));
  recovered.get_future().wait();
  worker.stop(Clock::now() + 1min);
  finish_output(Clock::now() + 1min);
  EXPECT_EQ(
      testing::internal::GetCapturedStderr(),
      "hangtrace: warning: the thread unlucky failed (no luck); a dump or a report may be late or lacking\n");
}

}  // namespace
}  // namespace hangtrace
