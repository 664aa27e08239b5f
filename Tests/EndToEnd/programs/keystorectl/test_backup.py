"""keystorectl backup, judged by GNU tar and SQLite, and by a daemon that starts from the archive."""

import contextlib
import itertools
import json
import os
import pty
import resource
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import refused
from support.gates import PASSCODE, WHEN_UNLOCKED
from support.judges import assert_signs
from support.programs import DEADLINE, program, run, wait_until
from support.users import ALICE, needs_root


def restore(daemon, archive):
    """The procedure that the manual gives."""
    daemon.stop()
    daemon.state.rename(daemon.folder / "aside")
    daemon.state.mkdir(mode=0o700)
    run("tar", "--extract", "--file", archive, "--directory", daemon.state)
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return daemon.start().client


def names_in(daemon):
    return set(os.listdir(daemon.state))


def test_the_restored_store_unlocks_and_signs(daemon, workspace):
    daemon.client.set_passcode(PASSCODE)
    keys = [daemon.client.create(level, securityLevel=level, policy=WHEN_UNLOCKED) for level in daemon.levels]
    daemon.ctl("backup", workspace / "a.tar")
    daemon.client.create("later")
    client = restore(daemon, workspace / "a.tar")
    assert client.aliases() == sorted(daemon.levels)
    with refused("DeviceLocked"):
        client.sign("software", b"m")
    client.unlock(PASSCODE)
    for key in keys:
        assert_signs(client, key)


def test_the_archive_is_private_and_says_what_it_opens(daemon, workspace):
    archive, before = workspace / "a.tar", names_in(daemon)
    archive.touch(mode=0o644)
    result = daemon.ctl("backup", archive, umask=0)
    assert archive.stat().st_mode & 0o777 == 0o600
    assert (b"this machine's TPM" if daemon.tpm else b"as secret as the keys") in result.stderr
    listing = run("tar", "--list", "--verbose", "--file", archive)
    members = {line.split()[-1]: line.split()[0] for line in listing.stdout.decode().splitlines()}
    assert members == dict.fromkeys(["keystore.db"] if daemon.tpm else ["keystore.db", "device.key"], "-rw-------")
    assert listing.stderr == b""
    assert set(json.loads(daemon.ctl("backup", archive, "--json").stdout)["files"]) == set(members)
    wait_until(lambda: names_in(daemon) == before, "the snapshot is gone")


def test_a_device_key_from_a_credential_stays_out(new_daemon, workspace):
    daemon = new_daemon("file")
    daemon.set_credential("keystored.device-key", os.urandom(32))
    key = daemon.start().client.create("key")
    assert b"keystored.device-key, which is not in it" in daemon.ctl("backup", workspace / "a.tar").stderr
    assert run("tar", "--list", "--file", workspace / "a.tar").stdout == b"keystore.db\n"
    assert_signs(restore(daemon, workspace / "a.tar"), key)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_pipe_gets_the_archive_and_nothing_else(daemon, workspace, options):
    key = daemon.client.create("key")
    archive = daemon.ctl("backup", "-", *options).stdout
    assert len(archive) % 512 == 0 and archive.endswith(bytes(1024))
    (workspace / "a.tar").write_bytes(archive)
    assert_signs(restore(daemon, workspace / "a.tar"), key)


def test_it_holds_every_key_acknowledged_before_it_while_more_are_made(daemon, workspace):
    made, done = [], threading.Event()

    def create(client, prefix):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            made.append(client.create(f"{prefix}{number}", securityLevel="software"))

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(create, daemon.connect(), prefix) for prefix in "ab"]
        try:
            wait_until(lambda: len(made) >= 400, "the store is larger than one chunk of the copy")
            acknowledged = list(made)
            daemon.ctl("backup", workspace / "a.tar")
        finally:
            done.set()
        for writer in writers:
            writer.result()
    client = restore(daemon, workspace / "a.tar")
    assert {key["alias"] for key in acknowledged} <= set(client.aliases())
    assert_signs(client, acknowledged[-1])


def test_a_failed_backup_leaves_the_last_one_and_no_snapshot(daemon, tmp_path):
    (tmp_path / "a.tar").write_bytes(b"the last one")
    before = names_in(daemon)
    result = daemon.ctl(
        *("backup", tmp_path / "a.tar"),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert result.returncode == 1 and b"Make room" in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.tar": b"the last one"}
    wait_until(lambda: names_in(daemon) == before, "the snapshot is gone")


def test_the_archive_is_not_written_to_a_terminal(file_daemon):
    master, terminal = pty.openpty()
    with open(master, "rb"), open(terminal, "wb") as output:
        command = [program("keystorectl"), "backup", "-"]
        result = subprocess.run(
            command, stdout=output, stderr=subprocess.PIPE, env=file_daemon.environment, timeout=DEADLINE, check=False
        )
    assert result.returncode == 2 and b"not written to a terminal" in result.stderr


@needs_root
def test_another_user_is_refused(daemon):
    before = names_in(daemon)
    with refused("PermissionDenied"):
        daemon.connect(ALICE).call("Backup", more=True)
    assert names_in(daemon) == before
