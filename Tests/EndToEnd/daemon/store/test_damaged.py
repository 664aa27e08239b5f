"""A store that was edited, damaged or made by a newer version gives a named error and is never overwritten."""

import contextlib
import os
import random
import resource
import sqlite3
import stat

import pytest

from support.client import VarlinkError, refused
from support.judges import as_unused, assert_signs, assert_unavailable, wait_for_recovery
from support.users import ALICE, needs_root

DEVICE_KEY = "keystored.device-key"


@pytest.fixture
def stopped(daemon):
    """A stopped daemon whose store holds the keys `key` and `other`, which are in its `keys`."""
    daemon.keys = {alias: daemon.client.create(alias) for alias in ["key", "other"]}
    assert daemon.stop() == 0
    return daemon


def assert_refused_untouched(daemon, cause=""):
    before = daemon.stored_files()
    assert_unavailable(daemon.start().client, cause)
    assert daemon.stop() == 0
    assert daemon.stored_files() == before


def assert_damaged(client, alias):
    with refused("KeyInvalidated", alias=alias, reason="damaged"):
        client.sign(alias, b"m")
    assert [key["alias"] for key in client.keys() if key["invalidated"]] == [alias]


def content_columns(daemon):
    return [name for _, name, *_ in daemon.sql("PRAGMA table_info(keys)") if name not in ("owner", "alias")]


def edits_of(value):
    """Values of the same SQL type that differ a little, or a lot."""
    if isinstance(value, str):
        return [edit.decode(errors="replace") for edit in edits_of(value.encode())]
    places = {0, len(value) // 2, len(value) - 1}
    return [b"", value[:-1], *(value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :] for at in sorted(places))]


def test_an_edit_to_any_column_invalidates_that_key_alone(stopped):
    original, columns = stopped.stored_files(), content_columns(stopped)
    assert columns
    for column in columns:
        [(value,)] = stopped.sql(f"SELECT {column} FROM keys WHERE alias = 'key'")
        for edit in edits_of(value):
            stopped.sql(f"UPDATE keys SET {column} = ? WHERE alias = 'key'", edit)
            rows = stopped.sql("SELECT * FROM keys")
            assert_damaged(stopped.start().client, "key")
            assert_signs(stopped.client, stopped.keys["other"])
            assert stopped.stop() == 0
            assert stopped.sql("SELECT * FROM keys") == rows
            stopped.restore(original)


def test_a_record_under_another_alias_is_invalidated_and_can_be_deleted(stopped):
    # SQLite lets no two rows have one id.
    columns = ", ".join(name for name in content_columns(stopped) if name != "id")
    stopped.sql(f"UPDATE keys SET ({columns}) = (SELECT {columns} FROM keys WHERE alias = 'other') WHERE alias = 'key'")
    client = stopped.start().client
    assert_damaged(client, "key")
    with refused("KeyExists"):
        client.create("key")
    client.delete("key")
    assert_signs(client, client.create("key"))


@needs_root
def test_a_record_given_to_another_owner_is_invalidated(stopped):
    stopped.sql("UPDATE keys SET owner = ? WHERE alias = 'key'", f"uid:{ALICE}")
    assert_damaged(stopped.start().connect(ALICE), "key")


def count_noticed(daemon, flips):
    """Flips each (offset, bit) in turn. The daemon must give a named error or a right result, and write nothing."""
    original, noticed = daemon.stored_files(), 0
    log_pages = [
        page for (page,) in daemon.sql("SELECT rootpage FROM sqlite_schema WHERE tbl_name IN ('events', 'uses')")
    ]
    [(page_size,)] = daemon.sql("PRAGMA page_size")

    def apart_from_the_log(files):
        """Refusing a damaged key is an event, and a sound one has its last use. Nothing else may be written."""
        database = files["keystore.db"]
        pages = [database[at : at + page_size] for at in range(0, len(database), page_size)]
        return files | {"keystore.db": [page for number, page in enumerate(pages, 1) if number not in log_pages]}

    for at, bit in flips:
        content = bytearray(original["keystore.db"])
        content[at] ^= 1 << bit
        damaged = original | {"keystore.db": bytes(content)}
        daemon.restore(damaged)
        client = daemon.start().client
        try:
            for key in daemon.keys.values():
                assert_signs(client, key)
                assert as_unused(client.get(key["alias"])) == key
        except VarlinkError as error:
            assert error.name.rpartition(".")[2] in {"BackendUnavailable", "KeyInvalidated", "KeyNotFound"}, (at, bit)
            noticed += 1
        assert daemon.stop() == 0
        assert apart_from_the_log(daemon.stored_files()) == apart_from_the_log(damaged), (at, bit)
    return noticed


def test_a_flipped_bit_gives_a_named_error_or_changes_nothing(stopped):
    content = stopped.database.read_bytes()
    # The order is drawn first, so that a key with a zero byte more or less does not change the whole sample.
    places = [at for at in random.Random(1).sample(range(len(content)), len(content)) if content[at]]
    assert count_noticed(stopped, [(at, at % 8) for at in places[:60]]) >= 20


def misorder(daemon, index, old, new):
    """Changes one entry of an index in place, and starts the daemon."""
    files, [(size,)] = daemon.stored_files(), daemon.sql("PRAGMA page_size")
    [(page,)] = daemon.sql("SELECT rootpage FROM sqlite_schema WHERE name = ?", index)
    content = bytearray(files["keystore.db"])
    at = content.index(old, (page - 1) * size, page * size)
    content[at : at + len(old)] = new
    return daemon.restore(files | {"keystore.db": bytes(content)}).start().client


def test_an_index_out_of_order_never_gives_or_deletes_a_neighbour(file_daemon):
    for name in ["one-a", "one-b", "one-c"]:
        file_daemon.client.create(name)
        file_daemon.client.set_secret(name, name.encode())
    for index in ["keys", "sqlite_autoindex_secrets_2"]:
        file_daemon.stop()
        client = misorder(file_daemon, index, b"uid:%done-a" % os.getuid(), b"vid:%done-a" % os.getuid())
    for call in [client.get, client.delete, client.secret, client.delete_secret]:
        with refused("BackendUnavailable"):
            call("one-b")
    file_daemon.stop()
    assert [len(file_daemon.sql(f"SELECT tag FROM {table}")) for table in ["keys", "secrets"]] == [3, 3]


def test_an_index_of_attributes_out_of_order_is_rebuilt(file_daemon):
    for name in ["one-a", "one-b", "one-c"]:
        file_daemon.client.set_secret(name, b"value", attributes={"all": ""})
    file_daemon.stop()
    client = misorder(file_daemon, "secret_index", b"one-c", b"one-a")
    assert list(client.secrets(attributes={"all": ""})) == ["one-a", "one-b", "one-c"]


def test_a_row_that_damage_hides_or_makes_up_causes_no_write(stopped):
    pages = stopped.sql("SELECT rootpage FROM sqlite_schema WHERE name IN ('users', 'accounts')")
    [(page_size,)] = stopped.sql("PRAGMA page_size")
    # In a page's header these are the count of its rows, and where the first one lies.
    assert count_noticed(stopped, [((page - 1) * page_size + at, 0) for (page,) in pages for at in (4, 8, 9)]) >= 2


@pytest.mark.long
def test_a_flipped_bit_in_any_byte_gives_a_named_error_or_changes_nothing(stopped):
    flips = [(at, at % 8) for at, byte in enumerate(stopped.database.read_bytes()) if byte]
    assert count_noticed(stopped, flips) >= len(flips) / 3


def test_two_tables_on_one_page_are_refused_untouched(stopped):
    with contextlib.closing(sqlite3.connect(stopped.database)) as database:
        database.executescript(
            """PRAGMA writable_schema = ON;
            UPDATE sqlite_schema SET rootpage = (SELECT rootpage FROM sqlite_schema WHERE name = 'store')
            WHERE name = 'accounts'"""
        )
    assert_refused_untouched(stopped, "share a page")


@pytest.mark.parametrize("damage", ["not a database", "cut short", "without its keys table"])
def test_a_ruined_database_is_refused_untouched(stopped, damage):
    if damage == "not a database":
        stopped.database.write_bytes(random.Random(1).randbytes(8192))
    elif damage == "cut short":
        os.truncate(stopped.database, 5000)
    else:
        stopped.sql("DROP TABLE keys")
    assert_refused_untouched(stopped)


@pytest.mark.parametrize("loss", [lambda path: path.write_bytes(b""), os.remove], ids=["emptied", "removed"])
def test_a_lost_database_costs_neither_its_log_nor_its_device_key(daemon, loss):
    daemon.client.create("key")
    daemon.kill()
    loss(daemon.database)
    assert "keystore.db-wal" in daemon.stored_files()
    assert_refused_untouched(daemon, "damaged")


def test_a_damaged_header_is_not_blamed_on_the_backend(stopped):
    [(binding,)] = stopped.sql("SELECT binding FROM store")
    stopped.sql("UPDATE store SET binding = ?", binding[:70] + bytes([binding[70] ^ 1]) + binding[71:])
    assert_refused_untouched(stopped, "store is damaged")


def test_a_newer_store_is_refused_untouched(stopped):
    [(version,)] = stopped.sql("PRAGMA user_version")
    stopped.sql(f"PRAGMA user_version = {version + 1}")
    assert_refused_untouched(stopped, "newer")


def test_a_store_without_its_version_is_not_taken_for_an_empty_one(stopped):
    stopped.sql("PRAGMA user_version = 0")
    assert_refused_untouched(stopped)


@needs_root
def test_reset_sets_a_ruined_store_aside(stopped):
    stopped.database.write_bytes(b"ruined" * 1000)
    before = stopped.stored_files()
    stopped.start().client.call("Reset")
    assert_signs(stopped.client, stopped.client.create("key"))
    [folder] = stopped.state.glob("set-aside-*")
    assert {name: (folder / name).read_bytes() for name in before} == before


@pytest.mark.parametrize("damage", ["missing", "empty", "changed", "readable by others"])
def test_a_bad_device_key_is_named_and_not_replaced(file_daemon, damage):
    key, path = file_daemon.client.create("key"), file_daemon.state / "device.key"
    assert file_daemon.stop() == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    good = path.read_bytes()
    if damage == "missing":
        path.unlink()
    elif damage == "readable by others":
        path.chmod(0o644)
    else:
        path.write_bytes(b"" if damage == "empty" else good[:-1] + bytes([good[-1] ^ 1]))
    assert_refused_untouched(file_daemon, "device")

    assert_unavailable(file_daemon.start().client)
    path.write_bytes(good)
    path.chmod(0o600)
    wait_for_recovery(file_daemon.client)
    assert_signs(file_daemon.client, key)


def test_a_device_key_from_a_credential_stays_out_of_the_state_folder(new_daemon):
    daemon, secret = new_daemon("file"), os.urandom(32)
    daemon.set_credential(DEVICE_KEY, secret)
    key = daemon.start().client.create("key")
    assert daemon.stop() == 0
    assert list(daemon.stored_files()) == ["keystore.db"]
    assert secret not in daemon.database.read_bytes()

    daemon.set_credential(DEVICE_KEY, os.urandom(32))
    assert_refused_untouched(daemon)
    (daemon.credentials / DEVICE_KEY).unlink()
    assert_refused_untouched(daemon, DEVICE_KEY)
    daemon.set_credential(DEVICE_KEY, secret)
    assert_signs(daemon.start().client, key)


def test_a_credential_that_is_too_short_makes_no_store(new_daemon):
    daemon = new_daemon("file")
    daemon.set_credential(DEVICE_KEY, b"password")
    assert_unavailable(daemon.start().client, DEVICE_KEY)
    assert "device.key" not in daemon.stored_files()


def test_a_disk_that_takes_no_more_fails_the_change_and_keeps_the_rest(new_daemon, backend):
    # The daemon inherits Python's disregard of SIGXFSZ, so a write past the limit fails as one to a full disk does.
    daemon = new_daemon(backend).start(restore_signals=False)
    client = daemon.client
    key = client.create("key")
    _, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, hard))
    with refused("BackendUnavailable") as refusal:
        client.create("lost")
    assert "(File too large). Free some space" in refusal.value.parameters["reason"]
    with refused("BackendUnavailable"):
        client.delete("key")
    assert_signs(client, key)

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    client.create("later")
    assert daemon.restart().client.aliases() == ["key", "later"]
