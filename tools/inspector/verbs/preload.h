// Puts the library into a command's environment.
#pragma once

#include <filesystem>
#include <span>

namespace hangtrace::inspector {

// Beside this program in an installation or a build folder. Throws Refusal if it is not there, or if
// LD_PRELOAD cannot name it.
std::filesystem::path find_library();

// Adds the library to this process's LD_PRELOAD, unless one of that name is there.
void add_to_preload(const std::filesystem::path& library);

// If the arguments are "VERB [FLAG...] -- COMMAND", takes the command's words out of them, because the parser
// would interpret some. The "--" may be left out. The result is the tail of main's, and so ends in a null.
std::span<char* const> take_command(std::string_view verb, std::span<char* const>& arguments);

}  // namespace hangtrace::inspector
