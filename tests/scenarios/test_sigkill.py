"""A rank is killed at random moments, while it starts, records and writes its dumps."""

import json
import random
import time

import pytest

# A heartbeat every 12 ms, and a ring that soon wraps.
BUSY = {"HANGTRACE_TIMEOUT": "100ms", "HANGTRACE_ENTRIES": "16"}
KILLS_PER_SEED = 25


def planned(position):
    """As in counts_for_ever."""
    call = "AllReduce" if position % 3 else "AllGather"
    return call, 1 + position % 61, "int32" if position % 2 else "float32"


def collectives_in(build, file):
    done = build.hangtrace("show", "--json", "--latest", file)
    if file.suffix == ".live" and not file.read_bytes().startswith(b"HTLIVE"):
        return []
    # A rank that has not got as far as its first communicator is no job yet.
    if done.returncode == 2 and "communicator" in done.stderr:
        return []
    assert (done.returncode, done.stderr) == (0, "")
    return [each for each in json.loads(done.stdout)["history"] if not each["call"].startswith("Comm")]


@pytest.mark.parametrize("seed", range(8))
def test_every_file_opens_with_no_torn_record(launch, build, seed):
    dice = random.Random(seed)
    checked = 0
    for _ in range(KILLS_PER_SEED):
        job = launch("counts_for_ever", 1, env=BUSY)
        [rank] = job.ranks
        while not rank.live_files():
            assert rank.process.poll() is None
        time.sleep(0.3 * dice.random() ** 3)
        job.kill()
        [live] = rank.live_files()
        # Moved, so that a dump is read by itself and not through its live file.
        moved = job.folder / live.name
        moved.write_bytes(live.read_bytes())
        live.unlink()
        for file in [moved, *job.dumps.glob("*.dump"), *job.dumps.glob("*.hang")]:
            history = collectives_in(build, file)
            positions = [each["position"] for each in history]
            assert positions == sorted(set(positions))
            found = [(each["call"], each["count"], each["type"]) for each in history]
            assert found == list(map(planned, positions))
            checked += len(history)
        moved.unlink()
    assert checked > 100
