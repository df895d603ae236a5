// The HANGTRACE_* variables, as people type them.
#include "dump/settings.h"

#include <gtest/gtest.h>

namespace hangtrace {
namespace {

using namespace std::literals;
using Warnings = std::vector<std::string>;

Settings settings_from(const std::vector<std::string>& entries) {
  std::vector<const char*> environment(entries.size() + 1);
  for (size_t i = 0; i < entries.size(); ++i) environment[i] = entries[i].c_str();
  return read_settings(environment.data());
}

void expect_defaults(const Settings& settings) {
  EXPECT_TRUE(settings.enabled);
  EXPECT_EQ(settings.folder, "");
  EXPECT_EQ(settings.timeout, 60s);
  EXPECT_EQ(settings.marks, Marks::Auto);
  EXPECT_TRUE(settings.dependent_launch);
  EXPECT_EQ(settings.entries, 8192U);
}

TEST(Settings, UnsetEmptyAndUnrelatedVariablesLeaveTheDefaultsInSilence) {
  for (const Settings& settings :
       {read_settings(nullptr), settings_from({"HANGTRACE_TIMEOUT=", "HANGTRACE_ENABLE="}),
        settings_from({"MY_HANGTRACE_ENABLE=0", "HANGTRACE=1", "HANGTRACE_ENABLE", ""})}) {
    expect_defaults(settings);
    EXPECT_EQ(settings.warnings, Warnings{});
  }
}

TEST(Settings, EachVariableIsRead) {
  const Settings settings =
      settings_from({"HANGTRACE_ENABLE=0", "HANGTRACE_DIR=runs/lr=0.1", "HANGTRACE_TIMEOUT=90",
                     "HANGTRACE_MARKS=all", "HANGTRACE_LAUNCH=plain", "HANGTRACE_ENTRIES=1048576"});
  EXPECT_FALSE(settings.enabled);
  EXPECT_EQ(settings.folder, "runs/lr=0.1");
  EXPECT_EQ(settings.timeout, 90s);
  EXPECT_EQ(settings.marks, Marks::All);
  EXPECT_FALSE(settings.dependent_launch);
  EXPECT_EQ(settings.entries, 1048576U);
  EXPECT_EQ(settings.warnings, Warnings{});
  EXPECT_EQ(settings_from({"HANGTRACE_MARKS=off"}).marks, Marks::Off);
}

TEST(Settings, ATimeoutTakesUnitsAndFractions) {
  const std::pair<std::string, Duration> cases[] = {{"90s", 90s},    {"5m", 5min},     {"2h", 2h},
                                                    {"1.5", 1500ms}, {"100ms", 100ms}, {"0.1", 100ms}};
  for (const auto& [text, timeout] : cases) {
    EXPECT_EQ(settings_from({"HANGTRACE_TIMEOUT=" + text}).timeout, timeout) << text;
  }
}

TEST(Settings, AMalformedValueGetsOneWarningThatNamesItAndTheDefault) {
  for (const char* entry :
       {"ENABLE=maybe",      "MARKS=some",   "LAUNCH=1",      "TIMEOUT=soon",
        "TIMEOUT=0",         "TIMEOUT=-5",   "TIMEOUT=99ms",  "TIMEOUT=5 5",
        "TIMEOUT=5weeks",    "TIMEOUT=1m1h", "TIMEOUT=1.2.3", "TIMEOUT=1,5",
        "TIMEOUT=::",        "TIMEOUT=nan",  "TIMEOUT=inf",   "TIMEOUT=99999999999999999999h",
        "ENTRIES=0",         "ENTRIES=-1",   "ENTRIES=8k",    "ENTRIES=1048577",
        "ENTRIES=4294967297"}) {
    SCOPED_TRACE(entry);
    const Settings settings = settings_from({"HANGTRACE_"s + entry});
    expect_defaults(settings);
    ASSERT_EQ(settings.warnings.size(), 1U);
    EXPECT_TRUE(settings.warnings[0].starts_with("HANGTRACE_"s + entry + " is not ")) << settings.warnings[0];
  }
}

TEST(Settings, AMisspeltNameGetsAHintOnlyWhenOneIsClose) {
  const Settings settings =
      settings_from({"HANGTRACE_TIMOUT=5", "HANGTRACE_marks=off", "HANGTRACE_VERBOSITY=2"});
  expect_defaults(settings);
  EXPECT_EQ(settings.warnings,
            (Warnings{"ignoring HANGTRACE_TIMOUT, which is not a setting; did you mean HANGTRACE_TIMEOUT?",
                      "ignoring HANGTRACE_marks, which is not a setting; did you mean HANGTRACE_MARKS?",
                      "ignoring HANGTRACE_VERBOSITY, which is not a setting"}));
}

TEST(Settings, ABadVariableDoesNotSpoilTheNext) {
  EXPECT_EQ(settings_from({"HANGTRACE_ENTRIES=many", "HANGTRACE_TIMEOUT=5"}).timeout, 5s);
}

TEST(Settings, ATimeoutIsTakenAsPeopleTypeIt) {
  for (const char* text :
       {"10min", "600sec", "600 s", "10 Minutes", "10M", "00:10:00", "0:9:60", "0-00:10:00", "9m60s",
        "9 min 60 sec", " 600", "600\r", "\t600s \r\n", "\"10m\"", "'10m'\r", "600000ms"}) {
    const Settings settings = settings_from({"HANGTRACE_TIMEOUT="s + text, "HANGTRACE_ON_HANG=abort"});
    EXPECT_EQ(settings.timeout, 10min) << text;
    EXPECT_EQ(settings.warnings, Warnings{}) << text;
    EXPECT_TRUE(settings.abort_on_hang) << text;
  }
  EXPECT_EQ(settings_from({"HANGTRACE_HOOK_TIMEOUT=1h30m"}).hook_timeout, 90min);
  EXPECT_EQ(settings_from({"HANGTRACE_TIMEOUT=2-01:00:00"}).timeout, 49h);
}

TEST(Settings, SwitchesAndWordsAreTakenInAnyCaseAndWithBlanks) {
  for (const char* off : {"0", "false", "False", "OFF", "no", " 0\r"}) {
    const Settings settings = settings_from({"HANGTRACE_ENABLE="s + off, "HANGTRACE_MARKS="s + off});
    EXPECT_EQ(std::tuple(settings.enabled, settings.marks), std::tuple(false, Marks::Off)) << off;
  }
  for (const char* on : {"1", "true", "On", "YES", "\r"}) {
    const Settings settings = settings_from({"HANGTRACE_ENABLE="s + on, "HANGTRACE_MARKS="s + on});
    expect_defaults(settings);
    EXPECT_EQ(settings.warnings, Warnings{}) << on;
  }
  const Settings settings =
      settings_from({"HANGTRACE_ON_HANG=Abort\r", "HANGTRACE_MARKS=ALL ", "HANGTRACE_DIR= /My Dumps\r",
                     "HANGTRACE_ENTRIES=5\r", "HANGTRACE_STORE=REDIS://Pass@host:1\r"});
  EXPECT_EQ(settings.warnings, Warnings{});
  EXPECT_EQ(std::tie(settings.abort_on_hang, settings.marks, settings.folder, settings.entries),
            std::tuple(true, Marks::All, "/My Dumps"s, 5U));
  EXPECT_EQ(settings.store.value_or(store::Address{}).password, "Pass");
}

TEST(Settings, ADurationThatLacksAUnitIsCalledAmbiguous) {
  for (const char* text : {"10:00", "1h30"}) {
    const Settings settings = settings_from({"HANGTRACE_TIMEOUT="s + text});
    expect_defaults(settings);
    ASSERT_EQ(settings.warnings.size(), 1U);
    EXPECT_NE(settings.warnings[0].find(text + " is ambiguous"s), std::string::npos) << settings.warnings[0];
  }
}

TEST(Settings, ATimeoutThatIsNotUnderstoodTurnsAbortIntoReport) {
  for (const char* entry : {"HANGTRACE_TIMEOUT=ten", "HANGTRACE_TIMEOUT=10:00", "HANGTRACE_TIMOUT=600",
                            "HANGTRACE_TIMEOUT_SECONDS=600", "hangtrace_timeout=600"}) {
    const Settings settings = settings_from({"HANGTRACE_ON_HANG=abort", entry});
    EXPECT_FALSE(settings.abort_on_hang) << entry;
    ASSERT_EQ(settings.warnings.size(), 1U);
    EXPECT_TRUE(settings.warnings[0].ends_with("sing 60s, and HANGTRACE_ON_HANG=report in place of abort"))
        << settings.warnings[0];
  }
  EXPECT_TRUE(
      settings_from({"HANGTRACE_TIMOUT=5", "HANGTRACE_TIMEOUT=5", "HANGTRACE_ON_HANG=abort"}).abort_on_hang);
  EXPECT_FALSE(settings_from({"HANGTRACE_TIMEOUT=ten", "HANGTRACE_ON_HANG=abort-any"}).abort_on_hang);
  EXPECT_TRUE(settings_from({"HANGTRACE_HOOK_TIMEOUT=ten", "HANGTRACE_ON_HANG=abort"}).abort_on_hang);
}

TEST(Settings, TheValueThatAWarningGivesIsTheOneInUse) {
  for (const char* name : {"ENABLE", "TIMEOUT", "MARKS", "LAUNCH", "ENTRIES", "ON_HANG", "HOOK_TIMEOUT"}) {
    const std::string entry = "HANGTRACE_"s + name + "=";
    const std::string warning = settings_from({entry + "?"}).warnings.at(0);
    const Settings settings = settings_from({entry + warning.substr(warning.rfind(' '))});
    expect_defaults(settings);
    EXPECT_EQ(std::tie(settings.warnings, settings.abort_on_hang, settings.hook_timeout),
              std::tuple(Warnings{}, Settings().abort_on_hang, Settings().hook_timeout));
  }
}

TEST(Settings, APathThatNoShellExpandedGetsAWarning) {
  for (const char* entry :
       {"HANGTRACE_DIR=~/dumps", "HANGTRACE_DIR=$SCRATCH/dumps", "HANGTRACE_HOOK=~/hook"}) {
    const Warnings warnings = settings_from({entry}).warnings;
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_TRUE(warnings[0].starts_with(entry + " starts with a "s)) << warnings[0];
  }
  EXPECT_EQ(settings_from({"HANGTRACE_DIR=/mnt/c$/~dumps"}).warnings, Warnings{});
}

}  // namespace
}  // namespace hangtrace
