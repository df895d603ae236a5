"""Jobs whose ranks repeat some steps; see tests/jobs/paced.cc."""

from collections.abc import Callable, Mapping

from scenarios.harness import Job


def paced(launch: Callable[..., Job], *steps: str, env: Mapping[str, str] = {}, **options) -> Job:
    """Takes each rank's steps, and starts the job."""
    env_of = {rank: {"JOB_STEPS": own} for rank, own in enumerate(steps)}
    return launch("paced", len(steps), env=env, env_of=env_of, **options).start()
