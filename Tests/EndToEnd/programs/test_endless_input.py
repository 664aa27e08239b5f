"""Input without an end, wherever a program reads. It is refused at a limit, within caps on memory and time."""

import contextlib
import os
import pwd
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import relying_party
from support.caps import MIB, cap, capped
from support.client import accepts_connections, connect, refused
from support.gates import PASSCODE
from support.judges import verify
from support.programs import DEADLINE, end_process, program, run, wait_until
from support.ssh_agent import Agent

pytestmark = pytest.mark.no_sanitizer

ZERO, NO_SECRET = "/dev/zero", "too long to be a secret"
FLOOD = 64 * MIB


@contextlib.contextmanager
def repeating(line):
    """A pipe that gives this line for ever."""
    with subprocess.Popen(["yes", line], stdout=subprocess.PIPE) as writer:
        try:
            yield writer.stdout
        finally:
            end_process(writer)


def flood(connection, piece):
    """Repeats this until the peer hangs up or has had more than it can keep. Returns how much that took."""
    block, sent = piece * (MIB // len(piece)), 0
    with connection, contextlib.suppress(ConnectionError):
        connection.settimeout(DEADLINE)
        while sent < FLOOD:
            connection.sendall(block)
            sent += len(block)
    return sent


def assert_refuses(command, environment, cause, stdin=None):
    with open(ZERO, "rb") as zeros:
        options = {"env": environment, "stdin": stdin or zeros, "start_new_session": True, "text": True}
        result = run(*capped(), *command, check=False, **options)
    said = result.stdout + result.stderr
    assert result.returncode in range(1, 6) and cause in said and "Make room" not in said, result


def test_the_caps_stop_a_program_that_has_no_limit():
    result = run(*capped(16), "tail", ZERO, check=False, text=True, env={"PATH": os.environ["PATH"]})
    assert "memory exhausted" in result.stderr


def test_keystorectl(file_daemon):
    client = file_daemon.client
    client.create("key")
    client.create("ed", "ed25519")
    client.create("mac", "hmacSha256")
    client.create("seal", "aes256")
    client.create("pin", policy={"pinAttempts": 3}, pin=b"2468")
    client.set_passcode(PASSCODE)
    client.lock()
    for words, cause in [
        ("sign ed -o /dev/null", "1 MiB"),
        ("sign mac /dev/zero -o /dev/null", "1 MiB"),
        ("verify ed /dev/zero --signature /dev/null", "1 MiB"),
        ("verify key /dev/null --signature /dev/zero", "not a signature"),
        ("sign pin /dev/null --pin-file - -o /dev/null", NO_SECRET),
        ("unlock --passcode-file /dev/zero", NO_SECRET),
        ("passcode recover --recovery-code-file /dev/zero --new-passcode-file /dev/zero", NO_SECRET),
        ("import new -", "too large"),
        ("certificate set key /dev/zero", "too large"),
        ("endorsement --scope https://example.org --certificate /dev/zero", "1 MiB"),
        ("certify", "1 MiB"),
        ("unseal seal -o /dev/null", "sealed"),
    ]:
        assert_refuses([program("keystorectl"), *words.split()], file_daemon.environment, cause)
    assert client.get("pin")["pinAttemptsLeft"] == 3 and client.state()["attemptsLeft"] == 10


def test_the_daemons_own_files(new_daemon):
    daemon = new_daemon("file")
    with open(daemon.policies / "huge.conf", "wb") as policy:
        policy.truncate(1 << 40)
    assert_refuses(daemon.command_line(), daemon.environment, "1 MiB")
    assert_refuses([program("keystorectl"), "policy", "check", daemon.policies], daemon.environment, "1 MiB")

    (daemon.policies / "huge.conf").unlink()
    daemon.credentials.mkdir()
    (daemon.credentials / "keystored.device-key").symlink_to(ZERO)
    command = [*capped(), *daemon.command_line()]
    daemon.command_line = lambda: command
    assert "past the limit of 64 KiB" in daemon.start().client.status()["problem"]


def test_a_daemon_and_a_pinentry_that_never_finish_a_reply(new_daemon):
    daemon = new_daemon("file")
    with socket.create_server(str(daemon.socket), family=socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(DEADLINE)
        sent = thread.submit(lambda: flood(listener.accept()[0], b" "))
        assert_refuses([program("keystorectl"), "list"], daemon.environment, "reply")
        assert sent.result() < FLOOD

    pinentry = daemon.folder / "pinentry"
    command = [program("devicevault"), "init", "--local", "--insecure-allow-software", "--dir", daemon.folder / "vault"]
    daemon.start()
    for script in [f"exec cat {ZERO}", "exec yes D data"]:
        pinentry.write_text(f"#!/bin/sh\n{script}\n")
        pinentry.chmod(0o700)
        assert_refuses([*command, "--pinentry", pinentry], daemon.environment, "cannot understand")


def test_files_of_any_size_pass_through_less_memory(file_daemon):
    folder, ctl = file_daemon.folder, shlex.join([*capped(48), str(program("keystorectl"))])
    key = file_daemon.client.create("key")
    file_daemon.client.create("seal", "aes256")
    zeros = f"head -c {64 * MIB} {ZERO}"
    script = f"{zeros} | {ctl} seal seal | {ctl} unseal seal | {ctl} sign key -o {folder / 'signature'}"
    run("bash", "-o", "pipefail", "-c", script, env=file_daemon.environment)
    verify(key, bytes(64 * MIB), (folder / "signature").read_bytes())


def test_the_daemons_socket_and_the_agents(file_daemon):
    key = file_daemon.client.create("ssh/key")
    cap(file_daemon.process.pid, 48)
    endless = file_daemon.connect()
    flood(endless.socket.dup(), b"x")
    with refused("LimitExceeded", limit=2 * MIB):
        endless.receive()
    with contextlib.closing(Agent(file_daemon)) as agent:
        cap(agent.start().process.pid, 48)
        assert flood(connect(agent.socket), b"\xff") < FLOOD
        agent.connect().assert_signs(key)


def test_the_servers_listeners(sqlite_server):
    server, start = sqlite_server, b"POST /self-service/login HTTP/1.1\r\nHost: a\r\n"
    cap(server.process.pid, 48)
    for address in server.listen:
        host, port = address.split(":")
        for beginning, repeated in [
            (b"GET /", b"a"),
            (start, b"Name: value\r\n"),
            (start + b"Content-Length: %d\r\n\r\n" % (1 << 40), b" "),
            (start + b"Transfer-Encoding: chunked\r\n\r\n", b"ffff\r\n" + bytes(0xFFFF) + b"\r\n"),
        ]:
            connection = socket.create_connection((host, port), DEADLINE)
            connection.sendall(beginning)
            flood(connection, repeated)
    assert server.call("GET", "/health/alive").status == server.admin("GET", "/admin/identities").status == 200


@pytest.mark.parametrize("files", [[f"driver/{n}" for n in range(512)], ["a/b/c/d/e"]], ids=["many", "deep"])
def test_more_prints_than_fprintd_would_write(workspace, files):
    for name in files:
        path = workspace / "prints" / pwd.getpwuid(os.geteuid()).pw_name / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def answer():
        with connect(workspace / "socket") as connection:
            connection.sendall(os.geteuid().to_bytes(4))
            return connection.recv(64)

    options = ["--socket", workspace / "socket", "--prints-dir", workspace / "prints"]
    helper = subprocess.Popen([*capped(), program("keystored-prints"), *options])
    try:
        wait_until(lambda: accepts_connections(workspace / "socket"), "keystored-prints listens")
        assert answer() == b""
        path.unlink()
        assert answer() != b""
    finally:
        end_process(helper)


def test_devicevault(copied_vault):
    vault = copied_vault
    for words, cause in [
        ("put name field", "1 MiB"),
        ("shell", "2 MiB"),
        ("git-credential get", "1 MiB"),
        ("import-pin-record /dev/zero --pin-file /dev/zero", "64 KiB"),
    ]:
        assert_refuses(vault.command_line(*words.split(), **vault.quickly), vault.environment, cause)
    for secret in ["password", "recovery-code"]:
        assert_refuses(vault.command_line("list", f"--{secret}-file", ZERO), vault.environment, NO_SECRET)
    with repeating("key=value") as lines:
        command = vault.command_line("git-credential", "store", **vault.quickly)
        assert_refuses(command, vault.environment, "too long", stdin=lines)
    vault.assert_opens()


def test_devicebind(device):
    for words, cause in [
        ("signin a@example.org --password-file /dev/zero", NO_SECRET),
        ("enroll --pin-file /dev/zero", NO_SECRET),
        ("enroll --verification none --ek-certificate /dev/zero", "1 MiB"),
    ]:
        assert_refuses(device.command_line(*words.split()), device.environment, cause)
    os.truncate(device.state_file, 1 << 40)
    assert_refuses(device.command_line("whoami"), device.environment, "256 KiB")


def test_the_servers_files(new_server):
    server = new_server()
    huge = server.folder / "huge"
    huge.touch(mode=0o600)
    os.truncate(huge, 1 << 40)
    for words, cause in [
        ("verify android - --challenge 00", "64 KiB"),
        ("verify ios /dev/zero --challenge 00", "64 KiB"),
        ("verify tpm /dev/zero --challenge 00", "64 KiB"),
        (f"certify --identity 1 --secrets-file {server.secrets_file}", "64 KiB"),
        ("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 --config /dev/zero", "1 MiB"),
        (f"identity add a@example.org --database {server.database} --password-file -", NO_SECRET),
    ]:
        assert_refuses([program("devicebind-server"), *words.split(), "--dev"], server.environment, cause)
    for setting in ["tpm_roots", "tpm_crls"]:
        server.config = relying_party.configuration(**{setting: [ZERO]})
        assert_refuses(server.command_line(), server.environment, "16 MiB")
    tls = {f"serve.public.tls.{part}.path": huge for part in ["cert", "key"]}
    server.config = relying_party.configuration(tls)
    assert_refuses(server.command_line(), server.environment, "1 MiB")
    server.config = relying_party.configuration()
    for name in ["admin_token_file", "secrets_file"]:
        kept = getattr(server, name)
        setattr(server, name, huge)
        assert_refuses(server.command_line(), server.environment, "64 KiB")
        setattr(server, name, kept)
