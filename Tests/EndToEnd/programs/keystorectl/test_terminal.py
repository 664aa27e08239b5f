"""How keystorectl reads a secret from a terminal."""

import os
import resource
import signal

import pytest

from support.programs import wait_until
from support.terminal import Terminal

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


# A build with a sanitizer leaves SIGABRT to Swift's backtracer, whose reading of the stack the sanitizer reports.
@pytest.mark.parametrize(
    "name",
    ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", pytest.param("SIGABRT", marks=pytest.mark.no_sanitizer)],
)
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


def test_what_destroys_asks_first_unless_told_not_to(file_daemon):
    client = file_daemon.client
    client.create("k")
    client.create("other")
    for answer, status, left in [(b"no\n", 1, ["k", "other"]), (b"delete\n", 0, ["other"])]:
        with Terminal(file_daemon, "delete", "k") as terminal:
            terminal.answer(b"Type 'delete'", answer)
            assert (terminal.finish(), client.aliases()) == (status, left)
    for words, status in [(["delete", "k"], 4), (["delete", "other", "--yes"], 0)]:
        with Terminal(file_daemon, *words) as terminal:
            assert terminal.finish() == status
    assert client.aliases() == []
