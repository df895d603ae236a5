"""Makes up Flight Recorder dumps, entry by entry as PyTorch's NCCL backend records them."""

import json
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path

SECOND = 10**9


class Recorder:
    """One rank's. A state is `done`, `stuck`, `queued` (not started) or `inside` (the NCCL call)."""

    def __init__(self, rank: int, size: int, timing=False, ring=2000, watchdog=True):
        self.rank, self.timing, self.ring, self.watchdog = rank, timing, ring, watchdog
        self.groups = {"0": list(range(size))}
        self.entries, self.counts, self.status = [], {}, {}
        # Ranks' clocks are hours apart.
        self.now = (1_700_000_000 + 7200 * rank) * SECOND

    def call(self, name="all_reduce", state="done", group="0", count=1024, dtype="Float", out=None):
        self._count(group)[0] += 1
        return self._add(name, state, group, [[count]], [[out or count]], dtype)

    def transfer(self, *calls: tuple[str, int], state="done", group="0", count=1024):
        """Each call is ("send" or "recv", the peer's place). Several are a batch."""
        self._count(group)[1] += 1
        place = self.groups[group].index(self.rank)
        for call, peer in calls:
            name = f"send {place}->{peer}" if call == "send" else f"recv {place}<-{peer}"
            self._add(name, state if len(calls) == 1 else None, group, [[count]], [[count]], p2p=True)
        return self if len(calls) == 1 else self._add("coalesced", state, group, [], [], p2p=True)

    def uneven_all_gather(self, counts: Iterable[int], state="done", group="0"):
        self._count(group)[0] += 1
        for count in counts:
            self._add("_broadcast_oop", None, group, [[count]], [[count]])
        return self._add("ALLGATHER_coalesced", state, group, [], [])

    def dump(self) -> dict:
        used = ["0", *self.counts]
        config = {
            name: {"name": name, "desc": describe(name), "ranks": str(self.groups[name])} for name in used
        }
        return {
            "version": "2.10",
            "pg_config": config,
            "comm_lib_version": "2.28.9",
            "pg_status": self.status,
            "entries": self.entries[-self.ring :],
        }

    def _count(self, group: str) -> list[int]:
        return self.counts.setdefault(group, [0, 0])

    def _add(self, name, state, group, inputs, outputs, dtype="Float", p2p=False):
        self.now += SECOND
        local = list(self.groups).index(group)
        status = self.status.setdefault(
            str(local), {"last_enqueued_collective": -1, "last_completed_collective": -1}
        )
        number = self.counts[group][p2p]
        if self.watchdog and state not in (None, "inside"):
            status["last_enqueued_collective"] = number
        if self.watchdog and state == "done":
            status["last_completed_collective"] = number
        completed = state in ("done", "inside")
        started = self.timing and (completed or state == "stuck")
        self.entries.append(
            {
                "frames": [{"name": "step", "filename": "train.py", "line": 7}],
                "record_id": len(self.entries),
                "pg_id": local,
                "process_group": (group, describe(group)),
                "collective_seq_id": self.counts[group][0],
                "p2p_seq_id": self.counts[group][1],
                "profiling_name": f"nccl:{name}",
                "time_created_ns": self.now,
                "input_sizes": inputs,
                "input_dtypes": [dtype] * len(inputs),
                "output_sizes": outputs,
                "output_dtypes": [dtype] * len(outputs),
                "state": "completed" if completed else "started" if started else "scheduled",
                "time_discovered_started_ns": self.now + 1 if started else None,
                "time_discovered_completed_ns": self.now + 2 if completed else None,
                "retired": self.watchdog and state == "done",
                "timeout_ms": 600_000,
                "is_p2p": p2p,
            }
        )
        return self


def describe(group: str) -> str:
    return "default_pg" if group == "0" else "undefined"


def world(size: int, groups: Mapping[str, list[int]] = {}, **options) -> list[Recorder]:
    """Ranks that have finished one all-reduce."""
    ranks = [Recorder(rank, size, **options) for rank in range(size)]
    for rank in ranks:
        rank.groups |= {name: members for name, members in groups.items() if rank.rank in members}
        rank.call()
    return ranks


def save(folder: Path, ranks: Iterable[Recorder], name="rank_{}", protocol: int | None = 2) -> Path:
    """As JSON if there is no protocol."""
    folder.mkdir(parents=True, exist_ok=True)
    for rank in ranks:
        content = pickle.dumps(rank.dump(), protocol) if protocol else json.dumps(rank.dump()).encode()
        (folder / name.format(rank.rank)).write_bytes(content)
    return folder
