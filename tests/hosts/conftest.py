import pytest


@pytest.fixture
def both_ways(story):
    """Runs a story without the library and with it, expects the same of both, and returns the second job.

    `steer` takes each job from "start" to its end. Only the library's own lines may be added.
    """

    def outcome(job):
        own_lines = ("hangtrace: ", "  ")
        errors = [
            [line for line in rank.stderr().splitlines() if not line.startswith(own_lines)]
            for rank in job.ranks
        ]
        data = {file.name: file.read_text() for file in job.folder.glob("data*")}
        return job.exits(), job.stdouts(), errors, data

    def run(*steps, steer=lambda job, traced: None, **options):
        outcomes = []
        for traced in (False, True):
            job = story(*steps, preload=traced, **options)
            steer(job, traced)
            job.wait_for_exits()
            outcomes.append(outcome(job))
        assert outcomes[1] == outcomes[0]
        return job

    return run
