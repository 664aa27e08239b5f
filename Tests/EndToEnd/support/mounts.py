"""A real file system that can be filled or made read-only."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from .programs import end_process, run


class Mount:
    """A tmpfs at a daemon's state folder, in a mount namespace that only that daemon shares."""

    def __init__(self, daemon):
        daemon.state.mkdir()
        script = 'mount -t tmpfs -o size=4m,nr_inodes=16,mode=700 none "$0" && echo && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, daemon.state], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline(), "no tmpfs could be mounted"
        self._enter, self._path = ["nsenter", f"--mount=/proc/{self._holder.pid}/ns/mnt"], daemon.state
        self.seen_from_here = Path(f"/proc/{self._holder.pid}/root{daemon.state}")
        command_line = daemon.command_line()
        daemon.command_line = lambda: [*self._enter, *command_line]

    def sharing(self, home):
        """Has a home's commands see it too."""
        command_line = home.command_line
        home.command_line = lambda *words, **secrets: [*self._enter, *command_line(*words, **secrets)]
        return home

    def spoil(self, trouble):
        if trouble == "read-only":
            run(*self._enter, "mount", "-o", "remount,ro", self._path)
            return
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            for number in range(16):
                (self.seen_from_here / f"filler-{number}").write_bytes(bytes(4 << 20 if trouble == "full" else 0))

    def mend(self):
        run(*self._enter, "mount", "-o", "remount,rw", self._path)
        for path in self.seen_from_here.glob("filler-*"):
            path.unlink()

    def close(self):
        end_process(self._holder)
        self._holder.stdin.close()
        self._holder.stdout.close()
