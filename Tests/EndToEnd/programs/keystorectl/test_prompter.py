"""keystorectl prompter, on a terminal and through GnuPG's own pinentry programs."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import types
from pathlib import Path

import pytest

from support.client import Client, decode, refused
from support.gates import BY_PRESENCE
from support.judges import verify
from support.programs import DEADLINE, program, wait_until
from support.terminal import Terminal
from support.users import ALICE, needs_root

USER = "io.keystored.User"
PASSCODE = "100% %41 é".encode()
READY = b"waiting for prompts"
DIALOGS = {
    "terminal": ["--terminal"],
    "tty": ["--pinentry", "pinentry-tty"],
    "curses": ["--pinentry", "pinentry-curses"],
}


@pytest.fixture
def key(daemon):
    daemon.client.call(f"{USER}.SetPasscode", passcode=PASSCODE)
    return daemon.client.create("k", policy={"authentication": {"methods": ["passcode"]}})


@contextlib.contextmanager
def prompter(daemon, *options):
    with Terminal(daemon, "prompter", *options) as terminal:
        terminal.expect(READY)
        yield terminal
        os.kill(terminal.pid, signal.SIGTERM)
        assert (terminal.finish(), terminal.echoes) == (0, True), terminal.screen


def ask(daemon, message=b"", **options):
    caller = daemon.connect()
    caller.send("Sign", alias="k", message=message, **options)
    return caller


def enter(terminal, text, question=b"Passcode:"):
    terminal.expect(question)
    # pinentry-tty shows its prompt before it turns echo off.
    wait_until(lambda: not terminal.echoes, "echo is off")
    terminal.type(text)


def children(terminal):
    return Path(f"/proc/{terminal.pid}/task/{terminal.pid}/children").read_text().split()


@pytest.mark.parametrize("dialog", DIALOGS)
def test_it_shows_the_request_and_asks_again_after_a_wrong_passcode(daemon, key, dialog):
    with prompter(daemon, *DIALOGS[dialog]) as terminal:
        caller = ask(daemon, reason="50%0Aoff")
        for text in [b"wants", b"sign", b"Key:", b"covers", b"own", b'"50%0Aoff"']:
            terminal.expect(text)
        enter(terminal, b"not this\r")
        terminal.expect(b"left: 9" if dialog != "curses" else b"9.")
        enter(terminal, PASSCODE + b"\r")
        verify(key, b"", decode(caller.receive()["signature"]))
    assert b"%41" not in terminal.screen


@pytest.mark.parametrize("dialog", DIALOGS)
def test_a_dialog_closes_with_its_prompt_and_leaves_nothing_typed(daemon, key, dialog):
    with Terminal(daemon, "prompter", *DIALOGS[dialog]) as terminal:
        terminal.expect(READY)
        caller = ask(daemon)
        enter(terminal, b"half")
        caller.close()
        wait_until(lambda: terminal.echoes and not children(terminal), "the dialog closes")
        ask(daemon)
        enter(terminal, b"half")
        dialogs = children(terminal)
        os.kill(terminal.pid, signal.SIGINT)
        assert (terminal.finish(), terminal.echoes, terminal.leftover()) == (0, True, 0)
        assert not any(Path(f"/proc/{pid}").exists() for pid in dialogs)


@pytest.mark.parametrize(("dialog", "keys"), [("terminal", b"\r"), ("tty", b"\x04"), ("curses", b"\t\t\r")])
def test_cancelling_refuses(daemon, key, dialog, keys):
    with prompter(daemon, *DIALOGS[dialog]) as terminal:
        caller = ask(daemon)
        enter(terminal, keys)
        with refused("AuthenticationFailed", reason="refused"):
            caller.receive()
    assert daemon.client.call(f"{USER}.GetState")["attemptsLeft"] == 10


@pytest.mark.parametrize("backend", ["file"])
@pytest.mark.parametrize("dialog", DIALOGS)
def test_presence_takes_a_yes_that_is_typed_after_the_question(daemon, dialog):
    key = daemon.client.create("k", policy=BY_PRESENCE)
    question = b"Allow? [y/N]" if dialog == "terminal" else b"allow:"
    with prompter(daemon, *DIALOGS[dialog]) as terminal:
        for answer in [b"\r", b"yesterday\r", b"y\r"]:
            terminal.type(b"y\r")
            caller = ask(daemon)
            enter(terminal, answer, question)
            if answer == b"y\r":
                verify(key, b"", decode(caller.receive()["signature"]))
            else:
                with refused("AuthenticationFailed", reason="refused"):
                    caller.receive()


@pytest.mark.parametrize("backend", ["file"])
def test_a_command_asks_for_presence_itself_but_never_takes_it_from_a_file(daemon, tmp_path):
    daemon.client.set_passcode(PASSCODE)
    key = daemon.client.create("k", policy=BY_PRESENCE)
    (tmp_path / "passcode").write_bytes(PASSCODE)
    sign = ("sign", "k", os.devnull, "-o", tmp_path / "out")
    with Terminal(daemon, *sign) as terminal:
        terminal.expect(b"keystorectl (in ")
        enter(terminal, b"Y\r", b"Allow? [y/N]")
        assert terminal.finish() == 0
    verify(key, b"", (tmp_path / "out").read_bytes())

    sign += ("--passcode-file", tmp_path / "passcode", "--json")
    result = daemon.ctl(*sign, check=False)
    assert json.loads(result.stderr)["error"] == "io.keystored.Keys.AuthenticationRequired"
    with prompter(daemon) as terminal, Terminal(daemon, *sign) as command:
        enter(terminal, b"y\r", b"Allow? [y/N]")
        assert command.finish() == 0


def test_waiting_prompts_are_served_in_turn(daemon, key):
    with prompter(daemon) as terminal:
        callers = {}
        for name in ["first", "gone", "last"]:
            callers[name] = ask(daemon, name.encode(), reason=name)
            daemon.wait_until_blocked(callers[name])
        with daemon.connect() as watcher:
            watcher.socket.sendall(json.dumps({"method": f"{USER}.WatchPrompts", "more": True}).encode() + b"\0")
            assert watcher.receive() == {}
            callers.pop("gone").close()
            while "ended" not in watcher.receive():
                pass
        for name, caller in callers.items():
            terminal.expect(f'"{name}"'.encode())
            enter(terminal, PASSCODE + b"\r")
            verify(key, name.encode(), decode(caller.receive()["signature"]))


def test_it_outlasts_the_daemon_and_serves_a_command_without_a_terminal(daemon, key):
    with prompter(daemon) as terminal:
        daemon.restart()
        terminal.expect(READY)
        with subprocess.Popen(
            [program("keystorectl"), "sign", "k", os.devnull],
            env=daemon.environment,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as command:
            for _ in ["the first unlock", "the approval"]:
                enter(terminal, PASSCODE + b"\r")
            verify(key, b"", command.communicate(timeout=DEADLINE)[0])


def test_a_broken_pinentry_keeps_no_call_waiting(daemon, key):
    with prompter(daemon, "--pinentry", "/bin/false") as terminal:
        with refused("AuthenticationRequired"):
            ask(daemon).receive()
        terminal.expect(b"/bin/false")
        terminal.expect(READY)


@needs_root
def test_its_memory_is_closed_to_its_users_other_processes(file_daemon):
    # The build folder may be closed to other users, so the program is opened first and run by its descriptor.
    with (
        open(program("keystorectl"), "rb") as binary,
        subprocess.Popen(
            ["keystorectl", "prompter", "--pinentry", "pinentry-tty"],
            executable=f"/proc/self/fd/{binary.fileno()}",
            pass_fds=[binary.fileno()],
            user=ALICE,
            env=file_daemon.environment,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        try:
            assert READY in process.stderr.readline()
            assert Path(f"/proc/{process.pid}/mem").stat().st_uid == 0
        finally:
            process.kill()


@pytest.mark.parametrize("dialog", DIALOGS)
def test_a_fingerprint_gets_a_notice_and_polkit_nothing(workspace, dialog):
    """The test plays the daemon, which also lets it send text that the real one would not."""

    def reply(connection, continues=True, **parameters):
        connection.sendall(json.dumps({"parameters": parameters, "continues": continues}).encode() + b"\0")

    def call(connection):
        data = b""
        while not data.endswith(b"\0"):
            data += connection.recv(1) or pytest.fail("the prompter hung up")
        return json.loads(data[:-1])

    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(DEADLINE)
        listener.bind(str(workspace / "socket"))
        listener.listen()
        environment = {"PATH": os.environ["PATH"], "KEYSTORED_SOCKET": str(workspace / "socket")}
        with (
            Terminal(types.SimpleNamespace(environment=environment), "prompter", *DIALOGS[dialog]) as terminal,
            Client(listener.accept()[0]) as calls,
            Client(listener.accept()[0]) as watch,
        ):
            assert call(watch.socket)["method"] == f"{USER}.WatchPrompts"
            reply(watch.socket)
            for method in ["polkit", "fingerprint"]:
                prompt = {"id": method, "caller": "uid:7", "alias": method, "operation": "sign", "methods": [method]}
                reply(watch.socket, prompt={**prompt, "reason": "\x1b]0;title\u202e\nBYE" + "%" * 400})
            terminal.expect(b"reader")
            terminal.expect({"terminal": b"Enter refuses", "tty": b"continue", "curses": b"Deny"}[dialog])
            terminal.type(b"\r")
            assert call(calls.socket) == {"method": f"{USER}.AnswerPrompt", "parameters": {"id": "fingerprint"}}
            reply(calls.socket, continues=False)
            os.kill(terminal.pid, signal.SIGTERM)
            assert terminal.finish() == 0
            assert not any(text in terminal.screen for text in [b"polkit", b"\x1b]0;title", "\u202e".encode()])


@pytest.mark.parametrize("backend", ["file"])
@pytest.mark.parametrize("locale", ["C", "xx_XX.UTF-8"])
def test_curses_takes_any_text_in_a_locale_that_has_only_ascii(daemon, key, locale):
    daemon.variables["LC_ALL"] = locale
    with prompter(daemon, *DIALOGS["curses"]) as terminal:
        caller = ask(daemon, reason="clé鍵")
        terminal.expect("clé鍵".encode())
        enter(terminal, PASSCODE + b"\r")
        verify(key, b"", decode(caller.receive()["signature"]))


@pytest.mark.parametrize("backend", ["file"])
def test_doctor_names_the_keys_that_wait_for_a_prompter(daemon, key):
    def complaints():
        checks = json.loads(daemon.ctl("doctor", "--json").stdout)["checks"]
        return [(check["result"], check["detail"].split()[-1]) for check in checks if check["name"] == "prompter"]

    daemon.client.create("ungated")
    assert complaints() == [("note", "'k'")]
    with prompter(daemon):
        assert complaints() == []
