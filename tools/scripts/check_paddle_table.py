"""Has the compiler compare shim/paddle/table.h with releases of Paddle: check_paddle_table.py FOLDER...

A folder has the release's device_ext.h.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# No rank waits in these.
UNWRAPPED = {"xccl_get_comm_name", "xccl_get_unique_id", "xccl_get_unique_id_size"}
PREAMBLE = """
#include <algorithm>
#include <cstdint>
#include <type_traits>
#include "device_ext.h"
#include "shim/paddle/table.h"
using namespace hangtrace;
using namespace hangtrace::paddle;
#define AT(name) (offsetof(C_DeviceInterface, name) / sizeof(void*))
constexpr size_t kWords = sizeof(C_DeviceInterface) / sizeof(void*);
constexpr auto* layout = std::ranges::find(kLayouts, kWords, &Layout::words);
static_assert(layout != std::end(kLayouts), "no layout has the table's size");
template <class T> constexpr size_t kPassed = std::is_pointer_v<T> ? 0 : sizeof(T);
template <class... A, class... B> constexpr bool alike(C_Status (*)(A...), int (*)(B...)) {
  if constexpr (sizeof...(A) == sizeof...(B)) return ((kPassed<A> == kPassed<B>) && ...);
  return false;
}
#define NAME(name, ...) name,
enum class Row { HANGTRACE_XCCL_CALLS(NAME) };
#define CHECK(name, parameters, ...) \\
  static_assert(AT(name) == layout->calls + size_t(Row::name), #name " is elsewhere"); \\
  static_assert(alike(C_DeviceInterface{}.name, (int(*) parameters) nullptr), #name " has other parameters");
HANGTRACE_XCCL_CALLS(CHECK)
"""
FACTS = [
    "PADDLE_CUSTOM_RUNTIME_MAJOR_VERSION == kMajor && PADDLE_CUSTOM_RUNTIME_MINOR_VERSION == kMinor",
    "offsetof(CustomRuntimeParams, interface) == offsetof(Parameters, table)",
    "offsetof(CustomRuntimeParams, version) == offsetof(Parameters, major)",
    "offsetof(CustomRuntimeParams, device_type) == offsetof(Parameters, device_type)",
    "offsetof(C_CCLRootId, data) == offsetof(RootId, bytes) && sizeof(C_Device_st) == sizeof(DeviceId)",
    "C_SUCCESS == kSuccess && C_WARNING == kWarning && C_ERROR == kInvalid",
    "BOOL == 1 && UINT64 == 5 && INT8 == 6 && FLOAT16 == 10 && BFLOAT16 == 13 && COMPLEX128 == 15",
    "SUM == 0 && AVG == 1 && MAX == 2 && MIN == 3 && PRODUCT == 4",
]


def faults_of(folder: Path) -> list[str]:
    table, header = (ROOT / "shim/paddle/table.h").read_text(), (folder / "device_ext.h").read_text()
    capture = "AT(cuda_stream_begin_capture)" if "begin_capture" in header else "0"
    facts = [*FACTS, f"layout->begin_capture == {capture}"]
    facts += [
        f"AT({name}) == size_t(Entry::{name})" for name in re.findall(r"^  (\w+) = \d+,", table, re.MULTILINE)
    ]
    source = PREAMBLE + "".join(f'static_assert({fact}, "not so: {fact}");\n' for fact in facts)
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    command = [*compiler, "-std=c++20", "-fsyntax-only", f"-I{ROOT}", f"-I{folder}", "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    faults = (re.findall(r"error: (.*)", done.stderr) or [done.stderr]) if done.returncode else []
    declared, wrapped = set(re.findall(r"\(\*(xccl_\w+)\)", header)), set(re.findall(r"X\((\w+),", table))
    print(
        f"{folder.name}: {len(declared)} calls, {len(declared & wrapped)} wrapped, "
        f"{len(declared & UNWRAPPED)} ignored"
    )
    return faults + [
        f"{name} is neither wrapped nor ignored" for name in sorted(declared - wrapped - UNWRAPPED)
    ]


def main(folders: list[str]) -> int:
    faults = [f"{folder.name}: {fault}" for folder in map(Path, folders) for fault in faults_of(folder)]
    for fault in faults:
        print(f"check_table: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
