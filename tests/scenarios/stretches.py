"""Stories in which launches share their marks. They run on the simulation and on a GPU."""

import re

from scenarios.checks import expect_hang, expect_no_alarm

LIGHT = {"HANGTRACE_MARKS": "light"}
# Both communicators use one stream. The first operation of each has position 1.
JOIN = "join:other sum sync join:world sum sync wait:start "


def layers(count: int) -> str:
    return "compute sum " * count


def graph(steps: str, replays: int = 1) -> str:
    return f"begin_capture {steps} replay_capture:{replays} sync "


def stalled(before: int, after: int) -> str:
    return layers(before) + "stall " + layers(after)


HEALTHY = {
    "a graph that ends inside a stretch": [graph(layers(20), 3) + "sum result "] * 2,
    "operations that follow directly": [graph("sum " * 20, 3) + "sum result "] * 2,
    "one rank replays what the other calls": [graph(layers(20), 2), layers(40) + "sync "],
    "a stretch that other work interrupts": [graph((layers(3) + "use:other sum use:world ") * 2, 2)] * 2,
    "groups that fill one kernel and two": [graph("ring:64 ring:70", 2), "ring:64 ring:70 " * 2 + "sync "],
    "eager operations": [layers(40) + "result "] * 2,
}

# The steps of each rank, the verdict and culprits under `light`, and words of the summary.
FAULTS = {
    "a replay short": ([graph(layers(20), 2), graph(layers(20), 1)], "missing", [1], "AllReduce #22"),
    "an eager rank stops inside a stretch": ([graph(layers(20)), layers(7)], "missing", [1], "AllReduce #9"),
    "a graph is shorter": ([graph(layers(12)), graph(layers(7))], "missing", [1], "AllReduce #9"),
    "a type differs inside a stretch": (
        [graph(layers(9)), graph(layers(9)), graph(layers(5) + "sum:int " + layers(3))],
        "mismatch",
        [2],
        "AllReduce #7",
    ),
    "opposite order in a graph": (
        [
            graph(layers(5) + "use:other sum use:world sum "),
            graph(layers(6) + "use:other sum "),
        ],
        "deadlock",
        [0, 1],
        "",
    ),
    "opposite order in eager calls": (
        [layers(5) + "use:other sum use:world sum sync", layers(6) + "use:other sum sync"],
        "deadlock",
        [0, 1],
        "",
    ),
    "a stall inside a stretch": (
        [graph(layers(20)), graph(stalled(5, 15))],
        "unknown",
        [],
        "between the start of AllReduce #3 and the mark after AllReduce #18",
    ),
    "a stall between two stretches": (
        [graph(layers(20)), graph(stalled(17, 3))],
        "unknown",
        [],
        "the mark after AllReduce #18",
    ),
    "a stall in the last stretch": (
        [graph(layers(20)), graph(stalled(19, 1))],
        "unknown",
        [],
        "between the start of AllReduce #19 and the mark after AllReduce #21",
    ),
    # Its peer has not called the rest of the stretch only because it waits for the stalled rank.
    "a stall with an eager peer": (
        ["sum sync " * 20, graph(stalled(5, 15))],
        "unknown",
        [],
        "the start of AllReduce #3|just before AllReduce #7",
    ),
    "a stall with an eager peer that has gone on to capture": (
        [layers(10) + graph(layers(10)), graph(stalled(5, 15))],
        "unknown",
        [],
        "AllReduce #3|just before AllReduce #7",
    ),
    "a stall before an eager operation": (
        [layers(8) + "sync", stalled(5, 3) + "sync"],
        "unknown",
        [],
        "in or just before AllReduce #7",
    ),
    "an eager peer stalls": (
        [graph(layers(8)), "stall " + layers(8) + "sync"],
        "device-stall",
        [1],
        "AllReduce #2",
    ),
}


def expect_health(story, name: str, marks: str, **options) -> None:
    # NCCL would wait for the graphs, which the job keeps, so it does not destroy its communicators.
    steps = [own + "wait:end" for own in HEALTHY[name]]
    expect_no_alarm(story(*steps, first=JOIN, env={"HANGTRACE_MARKS": marks}, **options))


def expect_fault(story, name: str, **options) -> None:
    steps, verdict, culprits, words = FAULTS[name]
    job = story(*(own + " wait:never" for own in steps), first=JOIN, env=LIGHT, **options)
    expect_hang(job, verdict, culprits)
    summary = job.analyze()["summary"]
    assert re.search(words, summary), summary
