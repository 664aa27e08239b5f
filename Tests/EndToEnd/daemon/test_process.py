"""The daemon as a process: starting, stopping, being killed, and what it exposes."""

import contextlib
import os
import random
import re
import shutil
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.client import connect, encode, frame, refused
from support.judges import assert_signs
from support.programs import DEADLINE, run
from support.users import ALICE, needs_root


def test_the_socket_is_open_to_all_and_the_store_to_nobody_else(new_daemon, backend):
    daemon = new_daemon(backend).start(umask=0)
    daemon.client.create("key")
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o666
    assert daemon.database.exists()
    assert [path for path in [daemon.state, *daemon.state.iterdir()] if path.stat().st_mode & 0o077] == []


def test_sigterm_stops_it_cleanly_with_callers_connected(daemon):
    key = daemon.client.create("key")
    assert_signs(daemon.client, key)
    daemon.connect().socket.sendall(b'{"method":')
    assert daemon.stop() == 0
    assert not daemon.socket.exists()
    assert_signs(daemon.start().client, key)


def test_sighup_does_not_stop_it(file_daemon):
    key = file_daemon.client.create("key")
    file_daemon.process.send_signal(signal.SIGHUP)
    assert_signs(file_daemon.client, key)
    assert file_daemon.stop() == 0


def test_a_second_daemon_on_the_store_is_refused_and_disturbs_nothing(daemon):
    key = daemon.client.create("key")
    commands = len(daemon.relay.exchanges) if daemon.relay else 0
    for socket in [daemon.socket, daemon.folder / "second"]:
        second = run(*daemon.command_line(socket=socket), env=daemon.environment, check=False, text=True)
        assert second.returncode == 1
        assert re.search("another|already", second.stderr, re.IGNORECASE)
    assert not daemon.relay or len(daemon.relay.exchanges) == commands
    assert_signs(daemon.connect(), key)


def test_a_socket_in_use_is_not_taken_over(file_daemon):
    key = file_daemon.client.create("key")
    command = file_daemon.command_line(state=file_daemon.folder / "second")
    assert run(*command, env=file_daemon.environment, check=False).returncode == 1
    assert_signs(file_daemon.connect(), key)


def test_a_file_at_the_path_of_the_socket_is_not_removed(new_daemon):
    daemon = new_daemon("file")
    daemon.socket.write_text("precious")
    result = run(*daemon.command_line(), env=daemon.environment, check=False, text=True)
    assert result.returncode == 1
    assert str(daemon.socket) in result.stderr
    assert daemon.socket.read_text() == "precious"


def test_kill_during_creation_loses_no_acknowledged_key_and_leaves_no_half_key(daemon):
    chance, acknowledged = random.Random(1), {}

    def create_until_killed(client, prefix, count, enough):
        with contextlib.suppress(ConnectionError):
            for n in range(10_000):
                key = client.create(f"{prefix}-{n}", securityLevel=daemon.levels[n % len(daemon.levels)])
                acknowledged[key["alias"]] = key
                if n == count:
                    enough.set()

    for attempt in range(12):
        enough = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            writers = [
                pool.submit(create_until_killed, daemon.connect(), f"{attempt}-{n}", chance.randrange(6), enough)
                for n in range(3)
            ]
            enough.wait(DEADLINE)
            daemon.kill()
        for writer in writers:
            writer.result()
        daemon.start()

    stored = {key["alias"]: key for key in daemon.client.keys()}
    assert len(acknowledged) >= 12
    assert {alias: stored.get(alias) for alias in acknowledged} == acknowledged
    for key in stored.values():
        assert_signs(daemon.client, key)


@needs_root
def test_it_runs_as_an_ordinary_user_who_cannot_read_its_memory(new_daemon):
    daemon, as_alice = new_daemon("file"), {"user": ALICE, "group": ALICE, "extra_groups": []}
    daemon.executable = shutil.copy(daemon.executable, daemon.folder)
    os.chown(daemon.folder, ALICE, ALICE)
    daemon.start(**as_alice)
    assert_signs(daemon.client, daemon.client.create("key"))

    # The kernel guards a process's map and its memory by the same flag.
    process = Path(f"/proc/{daemon.process.pid}")
    assert run("cat", "/proc/self/maps", **as_alice).stdout
    assert run("cat", process / "maps", check=False, **as_alice).returncode != 0
    assert (process / "mem").stat().st_uid == 0
    assert re.search(r"Max core file size\s+0\s+0\s", (process / "limits").read_text())


def test_neither_the_log_nor_the_store_holds_what_was_sealed(daemon):
    plaintext = b"correct horse battery staple!!"
    daemon.client.create("key", "aes256")
    assert daemon.client.unseal("key", daemon.client.seal("key", plaintext)) == plaintext
    with refused("KeyNotFound"):
        daemon.client.seal("missing", plaintext)
    with refused("InvalidParameter"):
        daemon.client.exchange(frame("Seal", alias="key", plaintext=plaintext)[:-3] + b"\0")
    assert daemon.stop() == 0
    for content in [daemon.log.encode(), *daemon.stored_files().values()]:
        assert plaintext not in content
        assert encode(plaintext).encode() not in content


@needs_root
def test_openssl_may_be_configured_with_a_further_provider(new_daemon, workspace):
    """Such a provider makes a library context, through the function that the daemon replaces for tpm2-tss."""
    (workspace / "openssl.cnf").write_text(
        "openssl_conf = init\n[init]\nproviders = all\n[all]\ndefault = on\nlegacy = on\n[on]\nactivate = 1\n"
    )
    daemon = new_daemon("tpm")
    daemon.variables["OPENSSL_CONF"] = str(workspace / "openssl.cnf")
    daemon.start()
    assert "legacy.so" in Path(f"/proc/{daemon.process.pid}/maps").read_text()
    for level in daemon.levels:
        daemon.ctl("create", level, "--level", level)
        daemon.ctl("sign", level, workspace / "openssl.cnf", "-o", workspace / "signature")
        daemon.ctl("verify", level, workspace / "openssl.cnf", "--signature", workspace / "signature")
    assert daemon.stop() == 0


def test_a_call_whose_caller_gave_up_before_it_was_read_never_runs(file_daemon):
    file_daemon.client.create("kept")
    file_daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, file_daemon.process.pid, os.WSTOPPED)
    with contextlib.closing(connect(file_daemon.socket)) as connection:
        connection.sendall(frame("DeleteKey", alias="kept"))
    file_daemon.process.send_signal(signal.SIGCONT)
    later = file_daemon.connect()
    later.aliases()
    file_daemon.wait_until_blocked()
    assert later.aliases() == ["kept"]


def test_an_interrupted_reset_overwrites_no_store_that_was_put_back(file_daemon):
    file_daemon.client.create("kept")
    file_daemon.stop()
    incoming = file_daemon.state / "incoming"
    incoming.mkdir()
    (incoming / "device.key").write_bytes(bytes(32))
    assert b"interrupted reset" in file_daemon.start().ctl("status", check=False).stdout
    file_daemon.stop()
    shutil.rmtree(incoming)
    assert file_daemon.start().client.aliases() == ["kept"]
