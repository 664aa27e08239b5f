"""`keystorectl secret`."""

import json
import os
import re
import signal

import pytest

from support.client import decode
from support.gates import BY_PASSCODE, PASSCODE
from support.recipes import run_recipe
from support.terminal import Terminal
from support.users import needs_root


@pytest.fixture
def secret(file_daemon):
    return lambda *words, **options: file_daemon.ctl("secret", *words, **options)


@pytest.mark.parametrize("value", [b"", b"\xef\xbb\xbf token \r\n\n", bytes(range(256)) * 4096], ids=len)
def test_a_value_passes_unchanged_and_is_kept_once_when_replaced(secret, value):
    secret("set", "token", input=value)
    assert (
        secret("get", "token").stdout == decode(json.loads(secret("get", "token", "--json").stdout)["value"]) == value
    )
    assert secret("get", "token", "--previous", check=False).returncode == 4
    secret("set", "token", input=b"next")
    assert [secret("get", "token", *words).stdout for words in [[], ["--previous"]]] == [b"next", value]
    secret("delete", "token")
    assert [secret(word, "token", check=False).returncode for word in ["get", "delete"]] == [4, 4]


def test_a_value_past_the_limit_is_refused_and_the_old_one_stays(secret):
    secret("set", "token", input=b"old")
    result = secret("set", "token", input=bytes((1 << 20) + 1), check=False)
    assert (result.returncode, b"1 MiB" in result.stderr, secret("get", "token").stdout) == (1, True, b"old")


def test_the_policy_is_given_once_and_gates_every_read(file_daemon, secret, workspace):
    file_daemon.client.set_passcode(PASSCODE)
    secret("set", "token", "--accessibility", "when-unlocked", "--authenticate", "passcode", input=b"old")
    secret("set", "token", input=b"new")
    assert secret("set", "token", "--accessibility", "always", input=b"weaker", check=False).returncode == 2
    assert secret("get", "token", check=False).returncode == 3
    secret("get", "token", "--passcode-file", "-", "-o", workspace / "out", input=PASSCODE)
    assert ((workspace / "out").read_bytes(), (workspace / "out").stat().st_mode & 0o777) == (b"new", 0o600)
    file_daemon.client.lock()
    assert secret("set", "token", input=b"locked", check=False).returncode == 3
    assert b"when-unlocked,passcode" in secret("list").stdout


def test_a_listing_shows_labels_as_text_and_no_value(file_daemon, secret):
    file_daemon.client.set_secret("a", b"hunter2", label="\x1b[2JMail")
    file_daemon.client.set_secret("b", b"hunter2")
    listing = secret("list", text=True).stdout
    assert "\\u{1b}[2JMail" in listing and "hunter2" not in listing
    assert [each["name"] for each in json.loads(secret("list", "--prefix", "b", "--json").stdout)["secrets"]] == ["b"]


@needs_root
def test_root_manages_anyones_secrets_and_reads_only_a_units(secret):
    for owner, status in [("unit:web.service", 0), ("uid:42001", 3)]:
        secret("set", "db", "--owner", owner, input=b"v")
        assert b"db " in secret("list", "--owner", owner).stdout
        assert secret("get", "db", "--owner", owner, check=False).returncode == status


def test_run_fills_the_environment_and_passes_on_arguments_input_and_status(file_daemon, secret):
    for name, value in {"a=b": b"one\r\n", "two": b"\xff two\n\n", "bare": b"cr\r"}.items():
        file_daemon.client.set_secret(name, value)
    script = 'printf "%s|" "$A" "$B" "$C" "$@"; cat; grep SigIgn /proc/$$/status; ls /proc/$$/fd; exit 7'
    variables = ["--env", "A=a=b", "--env", "B=two", "C=bare"]
    result = secret("run", *variables, "--", "sh", "-c", script, "sh", "--help", "--", input=b"input|", check=False)
    output, ignored, descriptors = re.split(rb"SigIgn:\t(\w+)\n", result.stdout)
    assert (output, descriptors) == (b"one|\xff two\n|cr\r|--help|--|input|", b"0\n1\n2\n")
    # keystorectl ignores these itself. Others may be ignored by whatever started the tests.
    assert int(ignored, 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1) == 0
    assert result.returncode == 7


def test_run_starts_nothing_unless_every_secret_fits(file_daemon, secret, workspace):
    for name, value in {"good": b"v", "nul": b"hunter\x002", "large": b"hunter" * 30_000}.items():
        file_daemon.client.set_secret(name, value)
    for assignment, status in [("B=nul", 1), ("B=large", 1), ("B=none", 4), ("A=good", 2), ("1=good", 2), ("good", 2)]:
        result = secret("run", "--env", "A=good", "--env", assignment, "--", "touch", workspace / "ran", check=False)
        assert (result.returncode, b"hunter" in result.stderr, (workspace / "ran").exists()) == (status, False, False)
    assert b"cannot run none" in secret("run", "--env", "A=good", "none", check=False).stderr


def test_a_value_that_the_terminal_has_cut_is_not_stored(file_daemon):
    file_daemon.client.set_secret("pasted", b"earlier")
    with Terminal(file_daemon, "secret", "set", "pasted") as terminal:
        terminal.answer(b"'pasted': ", b"x" * 5000 + b"\n")
        assert terminal.finish() == 2 and b"4094 bytes" in terminal.screen
    assert file_daemon.client.secret("pasted") == b"earlier"


def test_on_a_terminal_a_value_is_typed_unseen_and_only_text_is_shown(file_daemon):
    with Terminal(file_daemon, "secret", "set", "typed") as terminal:
        terminal.answer(b"'typed': ", b"hunter2\n")
        terminal.answer(b"again: ", b"hunter2\n")
        terminal.answer(b"type the recovery code back: ", b"\n")
        assert terminal.finish() == 0 and b"hunter2" not in terminal.screen
    assert file_daemon.client.secret("typed") == b"hunter2"
    file_daemon.client.set_passcode(PASSCODE)
    file_daemon.client.set_secret("asks", b"shown", policy=BY_PASSCODE)
    with Terminal(file_daemon, "secret", "get", "asks") as terminal:
        terminal.answer(b"Passcode: ", PASSCODE + b"\n")
        assert terminal.finish() == 0
        assert all(words in terminal.screen for words in [b"wants to read a secret", b"Secret: ", b"shown"])
    for value in [b"\x1b]0;title\x07", b"\xff" + os.urandom(8)]:
        file_daemon.client.set_secret("binary", value)
        with Terminal(file_daemon, "secret", "get", "binary") as terminal:
            assert terminal.finish() == 2 and value not in terminal.screen


def test_doctor_names_a_damaged_secret(file_daemon):
    file_daemon.client.set_secret("token", b"v")
    file_daemon.stop()
    file_daemon.sql("UPDATE secrets SET secret = zeroblob(64)")
    result = file_daemon.start().ctl("doctor", check=False, text=True)
    assert (result.returncode, "1 of 1 damaged or invalidated: 'token'" in result.stdout) == (1, True)


def test_the_recipe_runs(file_daemon, workspace):
    output = run_recipe("secrets.md", "basics", env=file_daemon.environment, cwd=workspace, text=True).stdout
    assert "first token\nsecond token\n" in output and file_daemon.client.secrets() == {}
