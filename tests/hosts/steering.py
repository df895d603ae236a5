"""Stories in which rank 1 is late, so that the library has something to say and to write."""

from scenarios.checks import let_timeouts_pass

END = "sum result destroy"


def late(before="", after=""):
    return f"{before} sum result {after} destroy", f"{before} wait:load_batch sum result {after} destroy"


def until_reported(job, traced):
    if traced:
        assert job.wait_for_verdicts() == ["missing"]
    job.release("load_batch", 1)


def for_two_timeouts(job, traced):
    job.wait_at("load_batch", 1)
    let_timeouts_pass(2 * traced)
    job.release("load_batch", 1)
