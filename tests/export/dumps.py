"""Dumps for the tests: the recorded ones, and copies with some fields changed."""

import struct
from collections.abc import Callable, Mapping
from pathlib import Path

RECORDED = Path(__file__).parents[1] / "recorded"
VERDICTS = ["dead", "deadlock", "device-stall", "healthy", "mismatch", "missing", "transport", "unresponsive"]
HEADER = struct.Struct("<8sIIIIQQ")
MASK = 2**64 - 1

# Paths of field numbers, as in dump/format/schema.h.
HOST, JOB_NAME, CLOCK, STARTED, PULSE, WALL = (("state", number) for number in (2, 4, 11, 12, 13, 14))
GPU_UUID = ("state", 22, 2)
THREAD_NAME = ("detail", 5, 2)
FUNCTIONS_AND_FILES = [
    ("detail", *stack, kind, field) for stack in [(3, 2), (5, 8)] for kind in (1, 2) for field in (3, 4)
]
AGES = [("detail", 1, 13), ("state", 25, 13)]
WAITED = ("state", 25, 14)
GPU_TIME = ("detail", 1, 16)

Changes = Mapping[tuple, Callable]


def checksum(data: bytes) -> int:
    whole = len(data) // 8
    value = len(data)
    for word in (*struct.unpack_from(f"<{whole}Q", data), *data[8 * whole :]):
        value = (value * 0x9E3779B97F4A7C15 + word + 1) & MASK
        for _ in range(2):
            value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 & MASK
        value ^= value >> 32
    return value


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def take_varint(data: memoryview) -> tuple[int, memoryview]:
    length = next(i for i, byte in enumerate(data) if byte < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(data[:length])), data[length:]


def changed(message: bytes, path: tuple, changes: Changes) -> bytes:
    if path in changes:
        return changes[path](message)
    if not any(wanted[: len(path)] == path for wanted in changes):
        return message
    result, rest = b"", memoryview(message)
    while rest:
        key, rest = take_varint(rest)
        number, rest = take_varint(rest)
        field = (*path, key >> 3)
        if key & 7 == 0:
            result += varint(key) + varint(changes.get(field, int)(number))
        else:
            assert key & 7 == 2
            value, rest = changed(bytes(rest[:number]), field, changes), rest[number:]
            result += varint(key) + varint(len(value)) + value
    return result


def copy_changed(source: Path, folder: Path, changes: Changes, files: str = "*") -> Path:
    """Copies a folder of dumps. In those that match `files`, each field named goes through its function."""
    folder.mkdir()
    for file in source.iterdir():
        data = file.read_bytes()
        magic, version, size, *_ = HEADER.unpack_from(data)
        body, wanted = data[HEADER.size :], changes if file.match(files) else {}
        state, detail = changed(body[:size], ("state",), wanted), changed(body[size:], ("detail",), wanted)
        header = HEADER.pack(magic, version, len(state), len(detail), 0, checksum(state), checksum(detail))
        (folder / file.name).write_bytes(header + state + detail)
    return folder


def later_by(seconds: int) -> Callable[[int], int]:
    """For a duration, which is stored in zigzag form."""
    return lambda stored: stored + 2 * seconds * 10**9


def with_names(name: bytes, folder: Path) -> Path:
    """The recorded `missing` job, with the name in place of every name."""
    fields = [HOST, JOB_NAME, GPU_UUID, THREAD_NAME, *FUNCTIONS_AND_FILES]
    return copy_changed(RECORDED / "missing", folder, dict.fromkeys(fields, lambda _: name))


def as_imported(folder: Path) -> Path:
    """The recorded `missing` job, marked as made from Flight Recorder dumps. A later field overrides."""
    marks = varint(31 << 3) + varint(1) + varint(2 << 3 | 2) + varint(0)  # imported, and no host
    return copy_changed(RECORDED / "missing", folder, {("state",): lambda state: state + marks})
