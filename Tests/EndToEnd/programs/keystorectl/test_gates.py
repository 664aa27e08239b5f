"""keystorectl's passcode, lock and audit commands, and how it passes a key's gates."""

import json
import os
import select
import socket
import subprocess
import types

import pytest

from support.client import connect
from support.judges import verify
from support.programs import DEADLINE, program
from support.terminal import Terminal
from support.users import ALICE, needs_root

USER = "io.keystored.User"
PASSCODE = b"correct horse"
EACH_USE = {"authentication": {"methods": ["passcode"]}}


@pytest.fixture
def saved(tmp_path):
    """Puts a secret in a file of its own, and returns the path."""

    def save(secret):
        path = tmp_path / f"secret-{len(list(tmp_path.iterdir()))}"
        path.write_bytes(secret)
        return path

    return save


@pytest.fixture
def guarded(daemon):
    """A daemon whose user has a passcode."""
    daemon.client.call(f"{USER}.SetPasscode", passcode=PASSCODE)
    return daemon


def state(daemon, **options):
    return daemon.client.call(f"{USER}.GetState", **options)


def test_a_passcode_is_set_changed_and_recovered(daemon, saved, tmp_path):
    def unlocks(passcode):
        daemon.ctl("lock")
        status = daemon.ctl("unlock", "--passcode-file", "-", input=passcode, check=False).returncode
        assert (status, state(daemon)["locked"]) in [(0, False), (3, True)]
        return status == 0

    first = daemon.ctl("passcode", "set", "--new-passcode-file", saved(b"first one\n"))
    assert (b"only the daemon counts" in first.stderr) == (daemon.backend == "file")
    assert unlocks(b"first one")
    change = ("passcode", "change", "--json", "--new-passcode-file", saved(b"second one"), "--passcode-file")
    assert daemon.ctl(*change, saved(b"not this"), check=False).returncode == 3
    assert json.loads(daemon.ctl(*change, saved(b"first one")).stdout) == {}
    assert (unlocks(b"first one"), unlocks(b"second one")) == (False, True)

    recover = ("passcode", "recover", "--new-passcode-file", saved(b"third one"), "--recovery-code-file")
    code = tmp_path / "code"
    assert daemon.ctl(*recover, saved(first.stdout.swapcase()), "-o", code).stdout == b""
    assert code.stat().st_mode & 0o777 == 0o600
    assert unlocks(b"third one")
    assert daemon.ctl(*recover, saved(first.stdout), check=False).returncode == 3
    latest = json.loads(daemon.ctl(*change, saved(b"third one"), "--new-recovery-code").stdout)["recoveryCode"]
    assert daemon.ctl(*recover, code, check=False).returncode == 3
    daemon.ctl(*recover, saved(latest.encode()))


def test_a_passcode_is_set_changed_and_used_on_a_terminal(daemon):
    for command, answers in [
        ("passcode set", [(b"New passcode: ", b"horse one"), (b"again: ", b"horse one")]),
        ("passcode change", [(b"Current passcode: ", b"horse one"), (b": ", b"horse two"), (b"again: ", b"horse two")]),
        ("lock", []),
        ("unlock", [(b"Passcode: ", b"horse two")]),
    ]:
        with Terminal(daemon, *command.split()) as terminal:
            for question, answer in answers:
                terminal.answer(question, answer + b"\n")
            assert terminal.finish() == 0, terminal.screen
            assert b"horse" not in terminal.screen
        assert state(daemon)["locked"] == (command == "lock")


@pytest.mark.parametrize("sink", ["full", "closed pipe", "read-only", "no folder"])
def test_no_passcode_is_set_if_its_recovery_code_would_be_lost(file_daemon, saved, tmp_path, sink):
    command = [program("keystorectl"), "passcode", "set", "--new-passcode-file", saved(PASSCODE)]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe, open("/dev/full", "wb") as full, open(os.devnull, "rb") as read_only:
        result = subprocess.run(
            command + (["-o", tmp_path / "absent/code"] if sink == "no folder" else []),
            stdout={"full": full, "closed pipe": pipe, "read-only": read_only}.get(sink),
            env=file_daemon.environment,
            timeout=DEADLINE,
            check=False,
        )
    assert (result.returncode, state(file_daemon)["hasPasscode"]) == (1, False)


def test_a_guard_in_the_tpm_can_be_required(daemon, saved):
    for words in [
        ["passcode", "set", "--new-passcode-file", saved(PASSCODE)],
        ["create", "k", "--pin-attempts", "3", "--pin-file", saved(b"1234")],
    ]:
        result = daemon.ctl(*words, "--require-tpm-guard", check=False)
        assert result.returncode == (0 if daemon.backend == "tpm" else 1), result.stderr


def test_a_missing_secret_fails_at_once_and_names_its_flag(guarded, saved):
    guarded.client.create("pin", policy={"pinAttempts": 3}, pin=b"1234")
    guarded.client.create("asks", policy=EACH_USE)
    for words, flag, status in [
        (["unlock"], "--passcode-file", 2),
        (["passcode", "change", "--passcode-file", saved(PASSCODE)], "--new-passcode-file", 2),
        (["passcode", "recover"], "--recovery-code-file", 2),
        (["sign", "pin", "/dev/zero"], "--pin-file", 2),
        (["sign", "asks"], "--passcode-file", 3),
    ]:
        result = guarded.ctl(*words, check=False)
        assert (result.returncode, flag in result.stderr.decode()) == (status, True), result.stderr


def test_a_file_reads_the_same_however_it_was_saved_or_costs_no_attempt(guarded, saved):
    for text in [PASSCODE + b"\r\n", b"\xef\xbb\xbf" + PASSCODE + b"\n", PASSCODE + b"\n\n"]:
        guarded.ctl("unlock", "--passcode-file", saved(text))
    for text in [b"", PASSCODE + b"\nmore\n", PASSCODE.decode().encode("utf-16-le"), b"x" * 5000]:
        assert guarded.ctl("unlock", "--passcode-file", saved(text), check=False).returncode == 1
    assert state(guarded)["attemptsLeft"] == 10


def test_status_shows_the_lock_and_the_passcode(daemon):
    def status():
        rows = dict(line.split(None, 1) for line in daemon.ctl("status").stdout.decode().splitlines())
        return rows["State"], rows["Passcode"]

    assert status()[0] == "unlocked" and status()[1].startswith("none")
    daemon.ctl("lock")
    assert status()[0] == "locked"
    daemon.ctl("unlock")
    daemon.client.call(f"{USER}.SetPasscode", passcode=PASSCODE)
    counter = {"tpm": "TPM", "file": "daemon only"}[daemon.backend]
    assert status() == ("unlocked", f"set, attempts left: 10, counted by the {counter}")


def test_a_pin_comes_from_a_file_or_the_terminal(daemon, saved, tmp_path):
    made = daemon.ctl("create", "k", "--pin-attempts", "3", "--pin-file", saved(b"1234\n"))
    assert (b"only the daemon counts" in made.stderr) == (daemon.backend == "file")
    assert (b"The TPM counts" in daemon.ctl("show", "k").stdout) == (daemon.backend == "tpm")
    key = daemon.client.get("k")
    verify(key, b"m", daemon.ctl("sign", "k", saved(b"m"), "--pin-file", "-", input=b"1234").stdout)
    assert daemon.ctl("sign", "k", "--pin-file", saved(b"4321"), check=False).returncode == 3
    assert daemon.client.get("k")["pinAttemptsLeft"] == 2
    with Terminal(daemon, "sign", "k", os.devnull, "-o", tmp_path / "signature") as terminal:
        terminal.answer(b"PIN of the key 'k': ", b"1234\n")
        assert terminal.finish() == 0
    verify(key, b"", (tmp_path / "signature").read_bytes())


def test_a_passcode_file_answers_every_prompt_of_a_use(guarded, saved):
    policy = {"accessibility": "whenUnlocked", "pinAttempts": 3, **EACH_USE}
    guarded.client.create("s", "aes256", policy=policy, pin=b"1234")
    guarded.client.create("h", "hmacSha256", policy=EACH_USE)
    passcode, pin = ("--passcode-file", saved(PASSCODE)), ("--pin-file", saved(b"1234"))
    guarded.restart()
    sealed = guarded.ctl("seal", "s", *passcode, *pin, input=b"text").stdout
    assert guarded.ctl("unseal", "s", *passcode, *pin, input=sealed).stdout == b"text"
    tag = guarded.ctl("sign", "h", *passcode, input=b"text").stdout
    guarded.ctl("verify", "h", "-", "--signature", saved(tag), *passcode, input=b"text")


def test_a_wrong_passcode_file_is_tried_once(guarded, saved):
    guarded.client.create("k", policy=EACH_USE)
    result = guarded.ctl("sign", "k", "--json", "--passcode-file", saved(b"not this"), check=False)
    assert (result.returncode, result.stdout) == (3, b"")
    assert json.loads(result.stderr) == {"error": f"{USER}.WrongPasscode", "parameters": {"attemptsLeft": 9}}
    assert state(guarded)["attemptsLeft"] == 9


def test_sealing_to_a_public_key_asks_for_nothing(guarded, saved):
    guarded.client.create("k", purpose="seal", policy={"pinAttempts": 3, **EACH_USE}, pin=b"1234")
    sealed = guarded.ctl("seal", "k", input=b"text").stdout
    secrets = ("--passcode-file", saved(PASSCODE), "--pin-file", saved(b"1234"))
    assert guarded.ctl("unseal", "k", *secrets, input=sealed).stdout == b"text"


def test_a_command_answers_its_own_prompt_on_its_terminal(guarded, tmp_path):
    key = guarded.client.create("k", policy=EACH_USE)
    with Terminal(guarded, "sign", "k", os.devnull, "-o", tmp_path / "out", "--reason", "release 2") as terminal:
        terminal.expect(b'own words: "release 2"')
        terminal.answer(b"Passcode: ", b"wrong horse\n")
        terminal.expect(b"Attempts left: 9")
        terminal.answer(b"Passcode: ", PASSCODE + b"\n")
        assert terminal.finish() == 0
        assert b"horse" not in terminal.screen
    verify(key, b"", (tmp_path / "out").read_bytes())


@pytest.mark.parametrize("ending", ["refusal", "lock", "daemon"])
def test_a_prompt_that_ends_leaves_the_terminal_clean(guarded, tmp_path, ending):
    guarded.client.create("k", policy=EACH_USE)
    with Terminal(guarded, "sign", "k", os.devnull, "-o", tmp_path / "out") as terminal:
        terminal.answer(b"Passcode: ", b"\n" if ending == "refusal" else b"correct ho")
        if ending == "lock":
            guarded.ctl("lock")
        elif ending == "daemon":
            guarded.kill()
        assert terminal.finish() == (5 if ending == "daemon" else 3), terminal.screen
        assert (terminal.echoes, terminal.leftover(), (tmp_path / "out").exists()) == (True, 0, False)


def test_audit_lists_the_daemons_events(daemon):
    daemon.client.create("a\u202eb")
    daemon.ctl("lock")
    events = json.loads(daemon.ctl("audit", "--json").stdout)["events"]
    assert [(event["operation"], event.get("alias")) for event in events] == [("lock", None), ("create", "a\u202eb")]
    assert len(daemon.ctl("audit", "--limit", "1").stdout.splitlines()) == 2
    assert "a\\u{202e}b" in daemon.ctl("audit").stdout.decode()


@needs_root
def test_root_acts_for_another_user(daemon, saved):
    alice = ("--uid", ALICE)
    daemon.ctl("passcode", "set", *alice, "--passcode-file", saved(PASSCODE))
    daemon.ctl("lock", *alice)
    assert (state(daemon, uid=ALICE)["locked"], state(daemon)["locked"]) == (True, False)
    daemon.ctl("unlock", *alice, "--passcode-file", saved(PASSCODE))
    events = json.loads(daemon.ctl("audit", "--json", *alice).stdout)["events"]
    assert [event["operation"] for event in events] == ["unlock", "lock", "setPasscode"]
    assert not state(daemon)["hasPasscode"]


def test_an_ungated_key_costs_one_connection(file_daemon, workspace):
    file_daemon.client.create("k", policy={"accessibility": "always"})
    with socket.socket(socket.AF_UNIX) as listener, connect(file_daemon.socket) as upstream:
        listener.settimeout(DEADLINE)
        listener.bind(str(workspace / "relay"))
        listener.listen()
        relayed = types.SimpleNamespace(environment={"KEYSTORED_SOCKET": str(workspace / "relay")})
        with Terminal(relayed, "sign", "k", os.devnull, "--json") as terminal, listener.accept()[0] as first:
            first.settimeout(DEADLINE)
            while call := first.recv(65536):
                upstream.sendall(call)
                first.sendall(upstream.recv(65536))
            assert terminal.finish() == 0
        assert not select.select([listener], [], [], 0)[0]
