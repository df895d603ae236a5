// The inspector's verbs. Each adds itself to the command line and leaves any exit code but 0 in `status`.
#pragma once

#include <span>
#include <stdexcept>

namespace CLI {
class App;
}

namespace hangtrace::cli {

constexpr int kExitHealthy = 0;
constexpr int kExitFault = 1;
constexpr int kExitUnusable = 2;

// Ends the program with its message and kExitUnusable.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void add_analyze(CLI::App& app, int& status);
void add_diff(CLI::App& app);
void add_export(CLI::App& app);
void add_jobs(CLI::App& app);
void add_metrics(CLI::App& app);
void add_stragglers(CLI::App& app);
void add_top(CLI::App& app);
void add_show(CLI::App& app);
// These take the command's words out of `arguments`.
void add_doctor(CLI::App& app, int& status, std::span<char* const>& arguments);
void add_run(CLI::App& app, int& status, std::span<char* const>& arguments);

}  // namespace hangtrace::cli
