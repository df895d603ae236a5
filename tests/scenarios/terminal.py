"""Runs the inspector with a terminal as its standard output."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from collections.abc import Mapping
from pathlib import Path

from scenarios.harness import PATIENCE, Build, clean_environment

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def on_a_terminal(
    build: Build, *arguments: str | Path, env: Mapping[str, str] = {}, columns: int = 200
) -> str:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    settings = {**clean_environment(), "TERM": "xterm", "NO_COLOR": "", **env}
    output = b""
    with subprocess.Popen(
        [build.cli, *arguments], env=settings, stdin=subprocess.DEVNULL, stdout=theirs
    ) as run:
        os.close(theirs)
        # Linux ends a terminal's output with EIO.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
        run.wait(PATIENCE)
    os.close(ours)
    return output.decode().replace("\r\n", "\n")
