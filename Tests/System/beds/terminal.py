"""A program on a pseudo-terminal, for those that ask for passwords nowhere else."""

import os
import select
import signal
import subprocess
import termios

from beds.host import DEADLINE, wait_until

END = "[the script has ended]"
# What a script starts with. systemd-run stops relaying when its service ends, even with output still on its way, so
# the shell stays until the terminal is closed.
PROLOGUE = f"tty; trap 'echo \"{END}\"; read -r' EXIT"


class Terminal:
    """The command relays to a second terminal, whose path below `root` is printed by PROLOGUE."""

    def __init__(self, command: list[str], root: str):
        self.root = root
        self.master, slave = os.openpty()
        # On any other kind of terminal, systemd-run sets the window's title and colour.
        environment = os.environ | {"TERM": "dumb"}
        self.process = subprocess.Popen(
            command, stdin=slave, stdout=slave, stderr=slave, env=environment, start_new_session=True
        )
        os.close(slave)
        self.unread = ""

    def __enter__(self):
        try:
            self.inner = self.root + self.expect("\n").strip()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.master)

    def expect(self, text: str) -> str:
        """Waits for the text, and returns what came before it."""
        while text not in self.unread:
            assert END not in self.unread, f"the script ended without {text!r}, after {self.unread!r}"
            assert select.select([self.master], [], [], DEADLINE)[0], f"no {text!r} after {self.unread!r}"
            try:
                self.unread += os.read(self.master, 4096).decode(errors="replace")
            except OSError as error:
                raise AssertionError(f"the terminal closed without {text!r}, after {self.unread!r}") from error
        before, _, self.unread = self.unread.partition(text)
        return before

    def echoes(self) -> bool:
        descriptor = os.open(self.inner, os.O_RDONLY | os.O_NOCTTY)
        try:
            return bool(termios.tcgetattr(descriptor)[3] & termios.ECHO)
        finally:
            os.close(descriptor)

    def answer(self, prompt: str, line: str) -> None:
        """Types a password. Some programs switch echo off after their prompt, and discard what came before."""
        self.expect(prompt)
        wait_until(lambda: not self.echoes(), f"echo is off after {prompt!r}")
        self.type(line)

    def type(self, line: str) -> None:
        os.write(self.master, f"{line}\n".encode())
