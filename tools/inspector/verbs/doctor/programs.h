// Finds and runs other programs.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

namespace hangtrace::inspector::doctor {

// As execvp would find it.
std::optional<std::filesystem::path> find_program(const std::string& name);

// Runs a command that ends in a null, with its standard output on the descriptor `output`, and returns its
// status as a shell gives it. Ctrl-C goes to the command alone. Throws std::system_error if it cannot start.
int run_program(std::span<char* const> command, int output);

}  // namespace hangtrace::inspector::doctor
