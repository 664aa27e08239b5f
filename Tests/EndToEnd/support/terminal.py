"""A pseudo-terminal, with a program running on it as a shell would run it."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time

from .programs import DEADLINE, program

# Stands in for the shell: it owns the session, runs the command as its foreground job, and outlives it, so that the
# terminal stays as the command left it.
_SHELL = """
import fcntl, os, signal, sys, termios
report = os.fdopen(int(sys.argv[1]), "w", buffering=1)
os.set_inheritable(report.fileno(), False)
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
if not (job := os.fork()):
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(0, os.getpid())
    for number in [signal.SIGTTOU, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP]:
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[2], sys.argv[2:])
print(job, file=report)
print(os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]), file=report)
signal.pause()
"""


class Terminal:
    """A program, in the environment of a daemon or a device, with a pseudo-terminal that controls it and is its I/O."""

    def __init__(self, daemon, *arguments, name="keystorectl"):
        self.screen = b""
        self._seen = 0
        self._status = None
        self._master, self._slave = pty.openpty()
        termios.tcsetwinsize(self._master, (40, 120))
        self._report, theirs = os.pipe()
        self._shell = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SHELL, str(theirs), program(name), *arguments],
            env={**daemon.environment, "TERM": "xterm", "LANG": "C.UTF-8"},
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            pass_fds=[theirs],
            start_new_session=True,
        )
        os.close(theirs)
        self.pid = self._number()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # The end of the session hangs up on a job that still runs.
        self._shell.kill()
        self._shell.wait(DEADLINE)
        for descriptor in [self._master, self._slave, self._report]:
            os.close(descriptor)

    def _number(self):
        line = b""
        while not line.endswith(b"\n"):
            byte = os.read(self._report, 1)
            assert byte, "the shell has ended"
            line += byte
        return int(line)

    def read(self):
        """Adds to the screen. False once the program has ended and all that it wrote is there."""
        ready = select.select([self._master, self._report], [], [], DEADLINE if self._status is None else 0)[0]
        if self._master in ready:
            self.screen += os.read(self._master, 65536)
        elif self._status is None:
            assert ready, f"nothing happens after {self.screen}"
            self._status = self._number()
        else:
            return False
        return True

    def expect(self, text):
        """Waits until `text` appears after whatever was expected last."""
        end = time.monotonic() + DEADLINE
        while (place := self.screen.find(text, self._seen)) < 0:
            assert self.read() and time.monotonic() < end, self.screen
        self._seen = place + len(text)

    def type(self, text):
        os.write(self._master, text)
        # The kernel hands typed bytes on in the background, and polling waits for that.
        select.select([self._slave], [], [], 0)

    def answer(self, question, text):
        self.expect(question)
        self.type(text)

    def finish(self):
        while self.read():
            pass
        return self._status

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._slave)[3] & termios.ECHO)

    def leftover(self):
        """How many typed bytes a shell would read next, those of an unfinished line included."""
        modes = termios.tcgetattr(self._slave)
        modes[3] &= ~termios.ICANON
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)
        return struct.unpack("i", fcntl.ioctl(self._slave, termios.FIONREAD, bytes(4)))[0]
