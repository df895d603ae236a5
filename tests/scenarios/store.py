"""A Redis server of the test's own."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from scenarios.harness import PATIENCE


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Store:
    """Keeps nothing on disk unless told to SAVE. `prefix` goes before the server's command."""

    def __init__(self, folder: Path, host: str = "127.0.0.1", prefix: Sequence[str] = ()):
        self.host, self.port = host, free_port()
        self._folder, self._prefix = folder, prefix
        self._process: subprocess.Popen | None = None
        self._password: str | None = None

    @property
    def url(self) -> str:
        return f"redis://{self.host}:{self.port}"

    def start(self, *options: str) -> "Store":
        address = ["--bind", self.host, "--port", str(self.port), "--unixsocket", "control"]
        quiet = ["--save", "", "--protected-mode", "no", "--logfile", "redis.log"]
        self._process = subprocess.Popen(
            [*self._prefix, "redis-server", *address, *quiet, *options], cwd=self._folder
        )
        deadline = time.monotonic() + PATIENCE
        while self.command("PING", check=False) != ["PONG"]:
            assert self._process.poll() is None, (self._folder / "redis.log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return self

    def command(self, *words: str, check: bool = True) -> list[str]:
        """The lines of the answer."""
        login = {"REDISCLI_AUTH": self._password} if self._password else {}
        done = subprocess.run(
            ["redis-cli", "-s", "control", *words],
            cwd=self._folder,
            env={**os.environ, **login},
            capture_output=True,
            check=check,
            timeout=PATIENCE,
        )
        return [line for line in done.stdout.decode(errors="replace").splitlines() if line]

    def require(self, password: str) -> None:
        self.command("CONFIG", "SET", "requirepass", password)
        self._password = password

    @contextlib.contextmanager
    def slowed(self, seconds: float) -> Iterator[str]:
        """The address of a relay that holds up each request."""
        upstream = (self.host, self.port)

        class Relay(socketserver.BaseRequestHandler):
            def handle(self):
                with socket.create_connection(upstream) as server, contextlib.suppress(ConnectionError):
                    while True:
                        [source, *_] = select.select([self.request, server], [], [])[0]
                        if not (data := source.recv(1 << 20)):
                            return
                        time.sleep(0 if source is server else seconds)
                        (self.request if source is server else server).sendall(data)

        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            try:
                yield f"redis://127.0.0.1:{relay.server_address[1]}"
            finally:
                relay.shutdown()

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._password = None
