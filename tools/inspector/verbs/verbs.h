// The inspector's verbs. Each adds itself to the command line and leaves any exit code but 0 in `status`.
// A verb runs on the main thread, and throws Refusal if it cannot do its work.
#pragma once

#include <span>

#include "tools/inspector/terminal/refusal.h"

namespace CLI {
class App;
}

namespace hangtrace::inspector {

constexpr int kExitHealthy = 0;
constexpr int kExitFault = 1;
constexpr int kExitUnusable = 2;

void add_analyze(CLI::App& app, int& status);
void add_diff(CLI::App& app);
void add_dump(CLI::App& app, int& status);
void add_export(CLI::App& app);
void add_jobs(CLI::App& app);
void add_metrics(CLI::App& app);
void add_stragglers(CLI::App& app);
void add_top(CLI::App& app);
void add_show(CLI::App& app);
// These take the command's words out of `arguments`.
void add_doctor(CLI::App& app, int& status, std::span<char* const>& arguments);
void add_run(CLI::App& app, int& status, std::span<char* const>& arguments);

}  // namespace hangtrace::inspector
