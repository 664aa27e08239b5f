"""How keystorectl reads a secret from a terminal, and the pseudo-terminal that the other CLI tests use."""

import fcntl
import os
import pty
import resource
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import pytest

from support.programs import DEADLINE, program, wait_until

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
    """keystorectl with a pseudo-terminal as its controlling terminal and its standard streams."""

    def __init__(self, daemon, *arguments):
        self.screen = b""
        self._seen = 0
        self._status = None
        self._master, self._slave = pty.openpty()
        termios.tcsetwinsize(self._master, (40, 120))
        self._report, theirs = os.pipe()
        self._shell = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SHELL, str(theirs), program("keystorectl"), *arguments],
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


NEW_KEY = ("create", "k", "--pin-attempts", "3")


def test_a_new_secret_is_typed_twice_and_never_shown(daemon):
    with Terminal(daemon, *NEW_KEY) as terminal:
        terminal.answer(b"New PIN: ", "sésame ouvre\r".encode())
        terminal.answer(b"again: ", "sésame ouvrx\x7fe\r".encode())
        assert (terminal.finish(), terminal.echoes) == (0, True)
        assert b"ouvr" not in terminal.screen
    assert daemon.client.sign("k", b"", pin="sésame ouvre".encode())


@pytest.mark.parametrize("second", [b"4321\n", b"\n", b"\x04"])
def test_entries_that_differ_change_nothing(file_daemon, second):
    with Terminal(file_daemon, *NEW_KEY) as terminal:
        terminal.answer(b"New PIN: ", b"1234\n")
        terminal.answer(b"again: ", second)
        assert (terminal.finish(), terminal.echoes, file_daemon.client.aliases()) == (1, True, [])


def test_standard_input_that_is_a_terminal_does_not_echo_either(file_daemon):
    with Terminal(file_daemon, *NEW_KEY, "--pin-file", "-") as terminal:
        terminal.expect(b"New PIN: ")
        assert not terminal.echoes


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGABRT"])
def test_a_signal_restores_echo_and_discards_half_a_secret(file_daemon, name):
    with Terminal(file_daemon, *NEW_KEY) as terminal:
        resource.prlimit(terminal.pid, resource.RLIMIT_CORE, (0, 0))
        terminal.answer(b"New PIN: ", b"half")
        assert not terminal.echoes
        os.kill(terminal.pid, signal.Signals[name])
        assert terminal.finish() == -signal.Signals[name]
        assert (terminal.echoes, terminal.leftover()) == (True, 0)


def test_a_suspended_command_gives_echo_back_and_hides_it_again(file_daemon):
    def state():
        with open(f"/proc/{terminal.pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0]

    with Terminal(file_daemon, *NEW_KEY) as terminal:
        terminal.answer(b"New PIN: ", b"12\x1a")
        wait_until(lambda: state() == "T", "the command stops")
        assert terminal.echoes
        os.kill(terminal.pid, signal.SIGCONT)
        wait_until(lambda: not terminal.echoes, "echo is off again")
        terminal.type(b"5678\n")
        terminal.answer(b"again: ", b"5678\n")
        assert terminal.finish() == 0
