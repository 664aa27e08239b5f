"""The private folder, daemons and processes of one benchmark."""

import contextlib
import itertools
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from support.client import accepts_connections
from support.daemon import Daemon
from support.programs import end_process, wait_until


@dataclass
class Bed:
    """`is_quick` shrinks everything to the least that shows the harness to work. Its figures mean nothing."""

    folder: Path
    cleanup: contextlib.ExitStack
    is_quick: bool
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def rounds(self) -> int:
        return 1 if self.is_quick else 7

    @property
    def seconds(self) -> float:
        """The length of one contestant's turn."""
        return 0.1 if self.is_quick else 1

    def size(self, full: int) -> int:
        return full // 100 if self.is_quick else full

    def path(self, name: str) -> Path:
        """One that is new."""
        return self.folder / f"{name}{next(self._numbers)}"

    def daemon(self, backend: str = "file") -> Daemon:
        """Made stopped."""
        daemon: Daemon = Daemon(self.path("daemon"), backend)
        self.cleanup.callback(daemon.close)
        return daemon

    def wait_until_idle(self, daemon: Daemon) -> None:
        """Until a daemon on the tpm backend has given up its session. A quick run does not wait."""
        wait_until(lambda: self.is_quick or daemon.manager.sessions == 0, "the daemon holds no session")

    def serve(self, socket: Path, *words: str | Path, environment: dict[str, str] | None = None) -> None:
        """Starts a server, and waits until it listens."""
        with self.path("log").open("wb") as log:
            process: subprocess.Popen[bytes] = subprocess.Popen(
                words, env=environment or plain_environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.cleanup.callback(end_process, process)
        wait_until(lambda: accepts_connections(socket), f"{words[0]} listens")


def plain_environment(**variables: str | Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"]} | {name: str(value) for name, value in variables.items()}


def status_number(folder: Path, name: str, file: str = "status") -> int:
    """A line of a process's or a thread's file in /proc."""
    [number] = re.findall(rf"^{name}:\s+(\d+)", (folder / file).read_text(), re.MULTILINE)
    return int(number)


def megabytes(pid: int, name: str = "VmRSS") -> float:
    return status_number(Path(f"/proc/{pid}"), name) * 1024 / 1e6
