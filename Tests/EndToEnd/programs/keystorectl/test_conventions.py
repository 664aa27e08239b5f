"""What every keystorectl command has in common: help, errors, terminals, confirmation; and status and doctor."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from support.client import KEYS
from support.programs import DEADLINE, program, run
from support.terminal import Terminal
from support.users import ALICE, needs_root


@pytest.fixture
def offline(workspace):
    """Runs keystorectl with a socket path at which no daemon listens."""
    environment = {"KEYSTORED_SOCKET": str(workspace / "socket")}
    return lambda *words, **options: run(program("keystorectl"), *words, env=environment, check=False, **options)


def test_every_command_has_help_with_an_example(offline):
    commands = re.findall(
        r"^  ([\w-]+)", offline("--help").stdout.decode().split("Commands:")[1].split("\n\n")[0], re.M
    )
    assert {"status", "doctor", "create", "sign", "unseal", "reset"} <= set(commands)
    for command in commands:
        result = offline(command, "--help")
        assert result.returncode == 0
        assert f"keystorectl {command}" in result.stdout.decode().split("\nExample")[1]
    assert re.fullmatch(rb"keystorectl \d+\.\d+\.\d+\n", offline("--version").stdout)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ([], "--help"),
        (["sing", "k"], "'sign'"),
        (["create", "k", "--algoritm=p256"], "'--algorithm'"),
        (["create", "k", "--level", "sofware"], "'software'"),
        (["create", "k", "--authenticate", "passcode", "--valid-for", "5"], "5m"),
        (["create", "k", "--valid-for", "5m"], "--authenticate"),
        (["create", "k", "--not-after", "tomorrow"], "RFC 3339"),
        (["create", "k", "--max-uses", "9" * 30], "--max-uses"),
        (["create", "k", "--pcrs", "7,"], "--pcrs"),
        (["create", "k", "--pin-attempts", "3"], "--pin-file"),
        (["create", "k", "--pin-file", "pin"], "--pin-attempts"),
        (["create", "k", "--require-tpm-guard"], "--pin-attempts"),
        (["sign", "k", "--pin-file", "-"], "standard input"),
        (["unseal", "k", "/dev/stdin", "--passcode-file", "-"], "standard input"),
        (["verify", "k", "/dev/null", "--signature", "-", "--pin-file", "-"], "standard input"),
        (["passcode", "change", "--passcode-file", "-", "--new-passcode-file", "-"], "standard input"),
        (["passcode", "change", "-o", "code"], "--new-recovery-code"),
        (["lock", "--uid", "-1"], "--uid"),
        (["audit", "--limit", "0"], "--limit"),
        (["prompter", "--terminal"], "--pinentry"),
        (["prompter", "--pinentry", "/absent"], "/absent"),
        (["seal", "k", "--context", b"\xff"], "UTF-8"),
        (["verify", "k", "-", "--signature", "-"], "standard input"),
    ],
)
def test_a_wrong_command_line_is_status_2_with_a_hint(offline, words, hint):
    result = offline(*words)
    assert (result.returncode, result.stdout) == (2, b"")
    assert hint in result.stderr.decode()
    assert len(result.stderr.splitlines()) <= 2
    assert json.loads(offline("--json", *words).stderr)["error"] == "io.keystored.Command.Usage"


def test_a_missing_key_is_status_4_with_the_daemons_error(file_daemon):
    for command in ["show", "delete", "public", "sign", "seal"]:
        result = file_daemon.ctl(command, "absent", "--json", check=False)
        assert (result.returncode, result.stdout) == (4, b"")
        assert json.loads(result.stderr) == {"error": f"{KEYS}.KeyNotFound", "parameters": {"alias": "absent"}}


@needs_root
def test_a_refusal_is_status_3(file_daemon):
    # The build folder may be closed to other users, so the program is opened first and run by its descriptor.
    with open(program("keystorectl"), "rb") as binary:
        result = file_daemon.ctl(
            *("reset", "--yes"),
            executable=f"/proc/self/fd/{binary.fileno()}",
            pass_fds=[binary.fileno()],
            user=ALICE,
            check=False,
        )
    assert result.returncode == 3, result.stderr


def test_an_absent_daemon_is_status_5(offline, workspace):
    for command in ["list", "status"]:
        result = offline(command)
        assert result.returncode == 5
        assert str(workspace / "socket") in result.stderr.decode()


def test_an_unreadable_input_is_named(file_daemon, tmp_path):
    file_daemon.client.create("k")
    for path in [tmp_path / "absent", tmp_path]:
        result = file_daemon.ctl("sign", "k", path, check=False)
        assert result.returncode == 1
        assert str(path) in result.stderr.decode()


def test_a_closed_pipe_ends_the_command_silently(file_daemon):
    file_daemon.client.create("k", "aes256")
    command = [program("keystorectl"), "seal", "k", "/dev/zero"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=file_daemon.environment
    ) as child:
        child.stdout.read(1)
        child.stdout.close()
        assert (child.wait(DEADLINE), child.stderr.read()) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("line", ["sign k", "sign k -o /dev/tty", "public k --format der", "seal s"])
def test_binary_is_not_written_to_a_terminal(file_daemon, line):
    file_daemon.client.create("k")
    file_daemon.client.create("s", "aes256")
    with Terminal(file_daemon, *line.split()) as terminal:
        assert terminal.finish() == 2
        assert "-o FILE" in terminal.screen.decode("ascii")


@pytest.mark.parametrize(
    ("plaintext", "shown"),
    [("mark é\r\n".encode(), True), (b"mark\x1b[2J", False), (b"mark\xff", False), (b"mark" * 20_000, False)],
    ids=["text", "escape", "not-utf8", "long"],
)
def test_unseal_shows_only_short_plain_text_on_a_terminal(file_daemon, tmp_path, plaintext, shown):
    file_daemon.client.create("s", "aes256")
    file_daemon.ctl("seal", "s", "-o", tmp_path / "sealed", input=plaintext)
    with Terminal(file_daemon, "unseal", "s", tmp_path / "sealed") as terminal:
        assert (terminal.finish(), b"mark" in terminal.screen) == (0 if shown else 2, shown)


def test_long_work_shows_progress_on_a_terminal(file_daemon):
    file_daemon.client.create("s", "aes256")
    with Terminal(file_daemon, "seal", "s", "/dev/zero", "-o", "/dev/null") as terminal:
        while not re.search(rb"\rSealing +[\d.]+ [kMG]B", terminal.screen):
            assert terminal.read(), terminal.screen


@needs_root
@pytest.mark.parametrize(("line", "word"), [("reset", b"reset"), ("purge uid:0", b"uid:0")])
def test_destruction_needs_a_confirmation(file_daemon, line, word):
    file_daemon.client.create("k")
    result = file_daemon.ctl(*line.split(), input=word + b"\n", check=False)
    assert result.returncode == 2
    assert b"--yes" in result.stderr
    for typed, status, left in [(b"y\n", 1, ["k"]), (b"\x04", 1, ["k"]), (b" " + word.upper() + b" \n", 0, [])]:
        with Terminal(file_daemon, *line.split()) as terminal:
            terminal.answer(b"to go on: ", typed)
            assert (terminal.finish(), file_daemon.client.aliases()) == (status, left)


def test_status_says_what_the_file_backend_does_not_protect_against(daemon):
    assert (b"stolen disk" in daemon.ctl("status").stdout) == (daemon.backend == "file")


def faults(result):
    report = json.loads(result.stdout)
    found = {check["name"]: check for check in report["checks"] if check["result"] == "fault"}
    assert (result.returncode, report["healthy"]) == ((1, False) if found else (0, True))
    assert all(check["nextStep"] for check in found.values())
    return {name: check["detail"] for name, check in found.items()}


def test_doctor_finds_no_fault_in_a_healthy_daemon(daemon):
    daemon.client.create("k")
    assert faults(daemon.ctl("doctor", "--json")) == {}
    assert b"socket" in daemon.ctl("doctor").stdout


def test_doctor_tells_socket_faults_apart(offline, workspace):
    path = workspace / "socket"
    assert "does not exist" in faults(offline("doctor", "--json"))["socket"]
    assert b"systemctl enable --now keystored.socket" in offline("doctor").stdout
    path.touch()
    assert "not a socket" in faults(offline("doctor", "--json"))["socket"]
    path.unlink()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    assert "nothing listens" in faults(offline("doctor", "--json"))["socket"]
    path.chmod(0)
    with open(program("keystorectl"), "rb") as binary:
        options = {"executable": f"/proc/self/fd/{binary.fileno()}", "pass_fds": [binary.fileno()]}
        result = offline("doctor", "--json", user=ALICE if os.geteuid() == 0 else None, **options)
    assert "may not connect" in faults(result)["socket"]


def test_status_and_doctor_pass_on_the_daemons_problem(tpm_daemon):
    tpm_daemon.client.create("k")
    tpm_daemon.tpm.power_off()
    assert tpm_daemon.ctl("status", check=False).returncode == 1
    assert "TPM" in faults(tpm_daemon.ctl("doctor", "--json", check=False))["store"]


def test_doctor_names_a_damaged_key(file_daemon):
    file_daemon.client.create("intact")
    file_daemon.client.create("before")
    file_daemon.stop()
    file_daemon.sql("UPDATE keys SET alias = 'edited' WHERE alias = 'before'")
    detail = faults(file_daemon.start().ctl("doctor", "--json", check=False))["keys"]
    assert "edited" in detail
    assert "intact" not in detail


def test_an_option_that_contradicts_another_is_refused(file_daemon):
    file_daemon.ctl("create", "k")
    for *words, option, value in [
        ("attest", "k", "--challenge", "00", "--format", "x509", "--scope", "https://example.org"),
        ("doctor", "--chip", "--owner", "uid:1"),
    ]:
        result = file_daemon.ctl(*words, option, value, check=False)
        assert (result.returncode, result.stdout) == (2, b""), words
        assert f"{option} goes only with" in result.stderr.decode()
