// Distributions build hiredis with its assertions on. The linker sends them here, where one fails the call to
// the store and not the job.
#include "dump/store/connection.h"

// NOLINTNEXTLINE(readability-identifier-naming): the linker gives the name.
extern "C" [[noreturn]] void __wrap___assert_fail(const char* condition, const char* /*file*/,
                                                  unsigned /*line*/, const char* /*function*/) {
  throw hangtrace::store::Error(std::string("an assertion failed: ") + condition);
}
