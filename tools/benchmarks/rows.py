"""The rows that the benchmarks in C++ give."""

from collections.abc import Iterator

from figures import Cells, Compare, Row, extra, ratio
from programs import Program, Setup


def compared(work: str, how: Compare, program: Program, part: str, side: str = "traced") -> Row:
    return work, lambda: how(program[f"{part}_plain"], program[f"{part}_{side}"])


def memory_rows(setup: Setup) -> Iterator[Row]:
    communicators = max(10, int(setup.seconds * 1250))
    operations = 50 * communicators
    with setup.native("footprint", operations, communicators) as program:

        def gained(name: str) -> Cells:
            host, gpu = program[name]
            return "", f"{host:.1f} MiB host, {gpu:.1f} MiB GPU"

        yield f"Memory with marks, after {communicators // 10:,} communicators", lambda: gained("early_mib")
        yield f"... after {communicators:,}, and {operations:,} operations", lambda: gained("late_mib")


def watchdog_rows(program: Program) -> Iterator[Row]:
    def share(thread: str) -> str:
        return f"{program[f'watchdog_{thread}'][0]:.3f}%"

    threads = ("pulse", "gpu", "peers", "waits")
    yield "Watchdog, at full speed", lambda: ("", f"{share('all')} of a core")
    yield "... by thread", lambda: ("", ", ".join(f"{thread} {share(thread)}" for thread in threads))


def raw_rows(setup: Setup) -> Iterator[Row]:
    seconds = setup.seconds
    for marks in "auto", "light":
        times = (seconds * 7 / 8, seconds / 8, seconds / 32)
        with setup.native("raw", *times, HANGTRACE_MARKS=marks) as program:
            rows = [
                compared("Blocking 8-byte send and receive, raw NCCL", ratio, program, "blocking"),
                compared("The same in a burst, with no wait between", extra, program, "burst"),
                *watchdog_rows(program),
                compared("The same inside a CUDA graph", extra, program, "graph"),
                compared("... with another kernel ahead of each", extra, program, "spaced"),
                compared("... and 64 of each in a group", extra, program, "wide"),
            ]
            yield from ((f"{work}, `{marks}`", cells) for work, cells in rows)
    for marks in "all", "off":
        with setup.native("raw", seconds / 16, 0, 0, HANGTRACE_MARKS=marks) as program:
            yield compared(f"Blocking, `{marks}`", ratio, program, "blocking")


def link_rows(setup: Setup) -> Iterator[Row]:
    switch = setup.build / "tools/benchmarks/liblink_switch.so"
    with setup.native(
        "links", setup.seconds, NCCL_PROFILER_PLUGIN=str(switch), NCCL_IB_DISABLE="1"
    ) as program:
        yield compared("Counting links: 8-byte AllReduce of two ranks over loopback", ratio, program, "small")
        yield compared("... and of 64 MiB", ratio, program, "large")


def profile_rows(setup: Setup) -> Iterator[Row]:
    steps = [
        ("Blocking send and receive, with host records only", "eager", "records"),
        ("... only the queries of context and capture", "eager", "queries"),
        ("... only two events", "eager", "events"),
        ("... only two kernel marks", "eager", "kernels"),
        ("In a graph, between two empty kernels", "graph", "empty"),
        ("... and stores to pinned memory", "graph", "stores"),
        ("... and counting, with no stores to pinned memory", "graph", "counters"),
        ("... and both, as marks do", "graph", "whole"),
    ]
    with setup.native(
        "profile", setup.seconds * 3 / 16, setup.seconds / 16, HANGTRACE_MARKS="off"
    ) as program:
        for work, part, side in steps:
            yield compared(work, extra, program, part, side)
        yield (
            "... marks on one stream taken for overlap",
            lambda: ("", ["none", "SOME"][any(program["graph_overlapped"])]),
        )


def host_rows(setup: Setup) -> Iterator[Row]:
    def added(program: Program, name: str) -> float:
        return program[name][0] - program["plain_ns"][0]

    def cost_and_effects() -> Cells:
        with setup.host("count_side_effects", HANGTRACE_MARKS="off") as effects:
            allocations, calls = effects["allocations"][0], int(effects["system_calls"][0])
        words = {0: "no system call", 1: "SYSTEM CALLS", -1: "system calls not counted"}
        return "", f"{added(off, 'traced_ns'):+.0f} ns, {allocations:.0f} allocations, {words[calls]}"

    # It is left to finish first, so that nothing runs beside it.
    with setup.host("time_wrapped_calls", HANGTRACE_MARKS="off") as off:
        pass
    yield "A call with `HANGTRACE_MARKS=off`, 40 native and 20 Python frames deep", cost_and_effects
    yield (
        "... from two threads on two communicators, native frames only",
        lambda: ("", f"{added(off, 'two_threads_ns'):+.0f} ns"),
    )
    with setup.host("time_wrapped_calls", HANGTRACE_ENABLE="0") as disabled:
        yield "A call with `HANGTRACE_ENABLE=0`", lambda: ("", f"{added(disabled, 'traced_ns'):+.1f} ns")

    operations, communicators = int(setup.seconds * 6_250_000), max(10, int(setup.seconds * 625))
    with setup.host("measure_memory", operations, communicators, HANGTRACE_MARKS="off") as memory:

        def growth() -> Cells:
            return (
                "",
                f"{memory['early_mib'][0]:.1f} MiB after a tenth, {memory['late_mib'][0]:.1f} MiB after all",
            )

        yield f"Host memory over {operations:,} operations on {communicators:,} communicators", growth
