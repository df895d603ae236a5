"""Runs a program on a terminal of the test's own, and keeps what a user would see."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping

from scenarios.harness import PATIENCE, Build, clean_environment

ROW = re.compile(r"\x1b\[(\d+);1H\x1b\[K((?:[^\x1b]|\x1b\[[\d;]*m)*)")
COLOUR = re.compile(r"\x1b\[[\d;]*m")
BORROW, GIVE_BACK = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"


class Terminal:
    def __init__(self, command: list, env: Mapping[str, str] = {}, columns: int = 80):
        self._master, self._slave = os.openpty()
        self._output = b""
        self.resize(columns, 24)
        self._modes = termios.tcgetattr(self._slave)
        self.process = subprocess.Popen(
            # A run under nohup would pass on its ignored SIGHUP.
            ["env", "--default-signal", "setsid", "--ctty", *command],
            env={**clean_environment(), "TERM": "xterm", "NO_COLOR": "", **env},
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
        )

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def press(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def output(self) -> str:
        while select.select([self._master], [], [], 0)[0]:
            self._output += os.read(self._master, 1 << 16)
        return self._output.decode(errors="replace")

    def rows(self) -> list[str]:
        """Those of the last frame, which may not be whole yet."""
        output = self.output()
        return [COLOUR.sub("", text) for _, text in ROW.findall(output, max(output.rfind("\x1b[1;1H"), 0))]

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "\n".join(self.rows()) or self.output()
            time.sleep(0.02)

    def wait_for(self, pattern: str) -> None:
        self.wait_until(lambda: re.search(pattern, "\n".join(self.rows()), re.M | re.S))

    def is_restored(self) -> bool:
        output = self.output()
        return termios.tcgetattr(self._slave) == self._modes and output.rfind(GIVE_BACK) > output.rfind(
            BORROW
        )

    def wait_for_exit(self) -> int:
        self.wait_until(lambda: self.output() and self.process.poll() is not None)
        return self.process.returncode

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)


def on_a_terminal(build: Build, *arguments, env: Mapping[str, str] = {}, columns: int = 200) -> str:
    """All that the inspector prints there."""
    with contextlib.closing(Terminal([build.cli, *arguments], env, columns)) as terminal:
        terminal.wait_for_exit()
        return terminal.output().replace("\r\n", "\n")
