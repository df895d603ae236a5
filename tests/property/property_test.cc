// RapidCheck draws the plans, shrinks a failing one and prints its seed. RC_PARAMS overrides the defaults:
// "seed=7 max_success=50000" runs that many programs for each property.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <map>

#include "tests/property/properties.h"

namespace hangtrace::model {

void showValue(const Plan& plan, std::ostream& out) {
  const Outline& outline = plan.outline;
  out << "Plan{{" << outline.data << ", " << outline.pipeline << ", " << outline.tensor << ", "
      << outline.phases << ", " << outline.iterations << "}, " << plan.seed << "U}";
}

namespace {

constexpr int kMaxRanks = 64;
constexpr int kEnoughForEveryKind = 1000;  // programs

// RapidCheck reads the variable once, and the last value of a key counts.
void set_defaults() {
  const char* given = std::getenv("RC_PARAMS");
  setenv("RC_PARAMS", (std::string("seed=1 max_success=2500 ") + (given != nullptr ? given : "")).c_str(), 1);
}

// Most programs are small, because that is where the corner cases are dense.
Plan draw_plan() {
  Plan plan;
  Outline& outline = plan.outline;
  const auto degree = [](int room) { return std::min(room, *rc::gen::element(1, 1, 1, 2, 2, 2, 3, 4, 8)); };
  outline.tensor = degree(kMaxRanks);
  outline.pipeline = degree(kMaxRanks / outline.tensor);
  const int replica = outline.tensor * outline.pipeline;
  outline.data = std::max(degree(kMaxRanks / replica), replica == 1 ? 2 : 1);
  outline.phases = *rc::gen::inRange(1, 8);
  outline.iterations = *rc::gen::inRange(1, 8);
  plan.seed = *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
  return plan;
}

class Analysis : public testing::Test {
 protected:
  static void SetUpTestSuite() { set_defaults(); }

  bool holds(Outcome (*property)(const Plan&)) {
    const bool held = rc::check([&] {
      const Plan plan = draw_plan();
      const Outcome outcome = property(plan);
      if (!outcome.violation.empty()) RC_FAIL(rc::toString(plan) + '\n' + outcome.violation);
      ++programs_;
      ++faults_[outcome.fault];
      for (const Verdict verdict : outcome.verdicts) ++verdicts_[verdict];
    });
    std::cout << programs_ << " programs; verdicts:";
    for (const auto& [verdict, count] : verdicts_) std::cout << ' ' << name(verdict) << ' ' << count;
    std::cout << '\n';
    return held;
  }

  void expect_every_fault_and(std::initializer_list<Verdict> verdicts) const {
    if (programs_ < kEnoughForEveryKind) return;
    for (size_t kind = 1; kind < kFaultNames.size(); ++kind)
      EXPECT_TRUE(faults_.contains(static_cast<FaultKind>(kind))) << "never planted: " << kFaultNames[kind];
    for (const Verdict verdict : verdicts)
      EXPECT_TRUE(verdicts_.contains(verdict)) << "never given: " << name(verdict);
  }

 private:
  int programs_ = 0;
  std::map<FaultKind, int> faults_;
  std::map<Verdict, int> verdicts_;
};

TEST_F(Analysis, RaisesNoAlarmWithoutAFault) { EXPECT_TRUE(holds(no_fault_no_alarm)); }

TEST_F(Analysis, NamesTheVerdictAndCulpritsOfOneFault) {
  ASSERT_TRUE(holds(one_fault_right_answer));
  using enum Verdict;
  expect_every_fault_and({Mismatch, Dead, Unresponsive, Deadlock, Missing, DeviceStall, Transport, Healthy});
}

TEST_F(Analysis, FollowsWaitsOutsideNcclAndPastASecondThread) { EXPECT_TRUE(holds(outside_right_answer)); }

TEST(Backlog, IsNoStalledGpuWhenTheJobIsCutOff) {
  EXPECT_EQ(cut_off_right_or_unknown({{3, 2, 2, 6, 6}, 6087418336089718109U}).violation, "");
  EXPECT_EQ(cut_off_right_or_unknown({{2, 3, 2, 2, 3}, 17406040399495022092U}).violation, "");
}

TEST(Cycle, MayRunThroughAGroupThatNcclHasNotStarted) {
  EXPECT_EQ(one_fault_right_answer({{4, 8, 1, 3, 5}, 11732653608383423477U}).violation, "");
}

TEST(Death, IsNoStalledNetworkWhenTheRootCameLate) {
  EXPECT_EQ(one_fault_right_answer({{8, 4, 2, 2, 2}, 2590329355956511790U}).violation, "");
}

TEST_F(Analysis, IsRightOrUnknownForAJobThatIsCutOffAtAnyMoment) {
  ASSERT_TRUE(holds(cut_off_right_or_unknown));
  using enum Verdict;
  expect_every_fault_and({Mismatch, Dead, Deadlock, Missing, DeviceStall, Transport, Unknown, Healthy});
}

TEST_F(Analysis, IsRightOrUnknownWithSnapshotsWithheld) {
  ASSERT_TRUE(holds(withheld_right_or_unknown));
  using enum Verdict;
  expect_every_fault_and({Mismatch, Dead, Unresponsive, Deadlock, Missing, DeviceStall, Unknown});
}

TEST_F(Analysis, IsRightOrUnknownFromTheLinesInALog) {
  ASSERT_TRUE(holds(logs_right_or_unknown));
  using enum Verdict;
  expect_every_fault_and({Mismatch, Deadlock, Missing, DeviceStall, Transport, Unknown});
}

}  // namespace
}  // namespace hangtrace::model
