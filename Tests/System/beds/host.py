"""Commands that run on the host to make a bed."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

PROJECT = Path(__file__).resolve().parents[3]

# Seconds after which something is taken to hang.
DEADLINE = 90

Found = TypeVar("Found")


class BedError(Exception):
    """A bed cannot be made or has broken down. That fails every test that needs it; none is skipped."""


def require(*programs: str) -> None:
    if os.geteuid() != 0:
        raise BedError("The system tests boot a container and make disk images. Run them as root.")
    if missing := [name for name in programs if shutil.which(name) is None]:
        raise BedError(f"Not on PATH: {', '.join(missing)}. Run: make test-system")


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800, check=False)
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise BedError(f"`{words}` exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def documented(page: str, command: str) -> str:
    """The one block of commands or settings on a page of the manual that holds this text."""
    blocks = re.findall(
        r"^```(?:sh|ini|yaml)\n(.*?)^```", (PROJECT / f"docs/{page}.md").read_text(), re.DOTALL | re.MULTILINE
    )
    [block] = [block for block in blocks if command in block]
    return block


def wait_until(condition: Callable[[], Found | None], what: str) -> Found:
    """For changes that another system announces to nobody outside it."""
    end = time.monotonic() + DEADLINE
    while not (found := condition()):
        assert time.monotonic() < end, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found
