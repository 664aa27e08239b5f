"""docs/tutorial.md, typed on a terminal from top to bottom. What appears there must be what the page shows.

The page's two blocks for systemd are not run: the test starts the daemon and the agent itself.
"""

import contextlib
import os
import re
import shutil
from types import SimpleNamespace

from support.programs import PROGRAMS
from support.recipes import recipe
from support.ssh_agent import Agent
from support.sshd import SSHServer
from support.terminal import Terminal

QUESTIONS = {"New passcode:", "New passcode, again:", "Passcode:"}
WITHOUT_TPM = {
    "Backend     tpm": "Backend     file",
    "level tpm": "level software",
    "replaces any other": "replaces any other\nkeystorectl: warning: only the daemon counts wrong passcodes…",
    "It was made in the TPM and cannot be copied out of it.": "It is used in the daemon's memory…",
}


def assert_shows(terminal, expected):
    """`…` stands for any text within a line, or by itself for any lines. The width of a gap does not count."""
    pattern = "".join(
        r"(?:.*\n)+" if line == "…" else ".+".join(map(re.escape, " ".join(line.split()).split("…"))) + "\n"
        for line in expected.splitlines()
    )
    screen = "".join(" ".join(line.split()) + "\n" for line in terminal.screen.decode().splitlines())
    assert re.fullmatch(pattern, screen), f"The page shows:\n{expected}\nThe terminal shows:\n{screen}"


def answer_questions(terminal, expected):
    for line in expected.splitlines():
        if line in QUESTIONS:
            terminal.answer(f"{line} ".encode(), b"correct horse\n")


class Reader:
    """Types the page's commands in a folder of its own."""

    def __init__(self, agent, folder):
        folder.mkdir()
        self.folder = folder
        self.shell = SimpleNamespace(environment=agent.environment | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"})
        self.differences = {} if agent.daemon.tpm else WITHOUT_TPM

    def steps(self, name, replacing=None):
        """Each command of a block, with the output that follows it."""
        block = recipe("tutorial.md", name, replacing)
        for old, new in self.differences.items():
            block = block.replace(old, new)
        before, *steps = re.split(r"^\$ ", block, flags=re.MULTILINE)
        assert steps and not before
        return [step.split("\n", 1) for step in steps]

    def start(self, command):
        return Terminal(self.shell, "-eo", "pipefail", "-c", f"cd {self.folder}; {command}", name=shutil.which("bash"))

    def follow(self, *names):
        for name in names:
            for command, output in self.steps(name):
                with self.start(command) as terminal:
                    answer_questions(terminal, output)
                    assert terminal.finish() == 0, terminal.screen
                    assert_shows(terminal, output)


def log_in(reader, sshd):
    """The step with two terminals."""
    [(prompter_command, greeting)] = reader.steps("prompter")
    [(login_command, output)] = reader.steps("login", {"ssh ": f"{sshd.ssh} "})
    prompt = recipe("tutorial.md", "prompt")
    with reader.start(prompter_command) as prompter:
        prompter.expect(greeting.strip().encode())
        with reader.start(login_command) as login:
            answer_questions(prompter, prompt)
            assert login.finish() == 0, login.screen
            assert_shows(login, output)
        prompter.type(b"\x03")
        prompter.finish()
        prompter.screen = prompter.screen.removesuffix(b"^C")
        assert_shows(prompter, greeting + prompt)


def test_the_tutorial_goes_as_it_says(daemon, workspace):
    with contextlib.closing(Agent(daemon)) as agent, contextlib.closing(SSHServer(workspace / "sshd")) as sshd:
        reader = Reader(agent.start(), workspace / "home")
        reader.follow("status", "passcode", "create", "sign", "verify", "ssh-key")
        log_in(reader, sshd.authorize((reader.folder / "laptop.pub").read_text()))
        reader.follow("seal", "lock", "audit", "delete")
    assert daemon.client.aliases() == ["ssh/laptop"]
