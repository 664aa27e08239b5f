"""A released store on its way to the present format, on a disk that fails at each step or takes no writes at all."""

import contextlib
import itertools
import signal
import sqlite3
import tempfile
from pathlib import Path

import pytest

from support.client import accepts_connections, decode, refused
from support.faulty_disk import Fault, FaultyDisk
from support.fixtures import CONTEXT, FIXTURES, MESSAGE, copy, notes_in
from support.judges import assert_signs, wait_for_recovery
from support.mounts import Mount
from support.programs import wait_until
from support.sweep import sampled
from support.users import needs_root

# The others change whenever a daemon starts.
LASTING = ["store", "keys", "users", "guards", "attestors", "events"]


def contents(image):
    """A stopped store's version and rows, as SQLite itself finds them after a crash."""
    with tempfile.TemporaryDirectory() as folder:
        for name, (content, _) in image["state"].items():
            Path(folder, name).write_bytes(content)
        with contextlib.closing(sqlite3.connect(Path(folder, "keystore.db"))) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            tables = {name: database.execute(f"SELECT * FROM {name} ORDER BY 1, 2").fetchall() for name in LASTING}
            return database.execute("PRAGMA user_version").fetchone(), tables


def assert_signs_and_unseals(client, notes):
    keys = {key["alias"]: key for key in notes["keys"]}
    for alias in keys.keys() & {"software/p256", "tpm/p256"}:
        assert_signs(client, keys[alias])
    assert client.unseal("software/aes256", decode(notes["sealed"]["software/aes256"]), context=CONTEXT) == MESSAGE


@pytest.mark.parametrize(
    ("backend", "fault"),
    [
        sampled(backend, fault, is_sample=backend == "file" and fault in (Fault.KILL, Fault.POWER_CUT))
        for backend in ["file", "tpm"]
        for fault in Fault
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_fault_at_any_step_leaves_the_old_store_or_the_new_and_loses_nothing(daemon_of, backend, fault):
    folder = FIXTURES / f"0.1.0/store-{backend}"
    daemon, notes = daemon_of(folder), notes_in(folder)
    disk = FaultyDisk(daemon.state)
    daemon.variables = disk.variables
    released = disk.image()
    daemon.start().kill()
    old, new = contents(released), contents(disk.image())
    assert (old[0], new[0]) == ((1,), (2,))

    seen = []
    for number in itertools.count(1):
        disk.restore(released)
        disk.spoil(number, fault)
        process = daemon.start(wait=False).process
        wait_until(lambda: accepts_connections(daemon.socket) or process.poll() is not None, "it starts or ends")  # noqa: B023
        if not fault.is_fatal:
            assert_signs_and_unseals(daemon.client, notes)
        assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
        if not disk.mend():
            break
        disk.after_death()
        seen.append(contents(disk.image()))
        assert seen[-1] in (old, new), f"at step {number}"
        assert_signs_and_unseals(daemon.start().client, notes)
        daemon.kill()
        assert contents(disk.image()) == new, f"after step {number}"
    # After a single error the daemon tries again at once.
    assert new in seen and (old in seen or fault is Fault.ERROR)


@needs_root
@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_a_released_store_works_while_its_upgrade_cannot_be_written(daemon_of, backend, trouble):
    folder = FIXTURES / f"0.1.0/store-{backend}"
    daemon, notes = daemon_of(folder), notes_in(folder)
    released = daemon.state.rename(daemon.folder / "released")
    with contextlib.closing(Mount(daemon)) as mount:
        copy(released, mount.seen_from_here)
        mount.spoil(trouble)
        client = daemon.start().client
        assert_signs_and_unseals(client, notes)
        assert client.aliases() == [key["alias"] for key in notes["keys"]]
        with refused("BackendUnavailable"):
            client.delete("software/p384")

        mount.mend()
        wait_for_recovery(client)
        client.delete("software/p256")
        # The record was cached from the copy in memory, so this needs the file to have given it the same id.
        with refused("KeyNotFound"):
            client.sign("software/p256", MESSAGE)
        assert len(daemon.restart().client.aliases()) == len(notes["keys"]) - 1


def test_a_released_pins_guard_is_freed_with_its_key(daemon_of):
    folder = FIXTURES / "0.1.0/store-tpm"
    daemon = daemon_of(folder)
    [(alias, slot), *_] = daemon.sql("SELECT alias, slot FROM guards WHERE alias != ''")
    before = daemon.sql("SELECT slot FROM guards")
    daemon.start().client.delete(alias)
    daemon.stop()
    assert daemon.sql("SELECT slot FROM guards") == [row for row in before if row != (slot,)]
