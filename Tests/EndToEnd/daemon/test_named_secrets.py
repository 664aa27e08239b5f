"""io.keystored.Secrets on the wire, in the store's file, and in memory. The Swift tests have its rules."""

import io
import os
import random
import tarfile

import pytest

from support.client import SECRETS, VarlinkError, refused
from support.gates import BY_PASSCODE, PASSCODE, WHEN_UNLOCKED, outcome
from support.memory import found_in, writable_memory, writable_pages
from support.secret_service import Login
from support.store import Shut, StolenStore
from support.users import ALICE, needs_root

MIB = 1 << 20


def test_the_largest_secret_fits_and_each_limit_is_named(file_daemon):
    client = file_daemon.client
    attributes = {chr(0x21 + number): "\x01" * 255 for number in range(64)}
    largest = {"label": "\x01" * 4096, "contentType": "\x01" * 255, "attributes": attributes}
    client.set_secret("a", value := os.urandom(MIB), **largest)
    for fields, limit in [
        ({"value": bytes(MIB + 1)}, MIB),
        ({"label": "x" * 4097}, 4096),
        ({"contentType": "x" * 256}, 255),
        ({"attributes": {str(number): "" for number in range(65)}}, 64),
        ({"attributes": {"a": "x" * 16384}}, 16384),
    ]:
        with refused("LimitExceeded", limit=limit):
            client.set_secret("a", **fields)
    for fields in [
        {"attributes": {"a": "\0"}},
        {"created": -1},
        {"modified": 2**62},
        {"expect": "maybe"},
        {"policy": {"pcrs": [7]}},
    ]:
        with refused("InvalidParameter"):
            client.set_secret("a", b"v", **fields)
    assert client.secret("a") == value and client.describe_secret("a").items() >= largest.items()

    for number in range(20):
        client.set_secret(str(number), b"v", **largest)
    assert len(client.call(f"{SECRETS}.ListSecrets")["secrets"]) < len(client.secrets()) == 21


@needs_root
def test_a_user_keeps_64_mib_and_one_app_a_quarter(file_daemon):
    def fill(owner):
        outcomes = (outcome(file_daemon.client.set_secret, str(n), bytes(MIB), owner=owner) for n in range(65))
        return next(number for number, each in enumerate(outcomes) if each == "LimitExceeded")

    app, user = f"uid:{ALICE}/app:org.example.App", f"uid:{ALICE}"
    assert (fill(app), fill(user)) == (15, 48)
    alice = file_daemon.restart().connect(ALICE)
    with refused("LimitExceeded", limit=64 * MIB):
        alice.set_secret("0", bytes(MIB))
    alice.delete_secret("1")
    alice.set_secret("0", bytes(MIB))
    alice.set_secret("0", bytes(MIB))
    file_daemon.client.call("Purge", owner=user)
    assert (alice.secrets(), alice.secrets(owner=app), fill(app)) == ({}, {}, 15)


def test_no_call_sends_the_tpm_a_command(tpm_daemon):
    client = tpm_daemon.client
    client.set_passcode(PASSCODE)
    rule = tpm_daemon.relay.intercept(None, tpm_daemon.relay.forward, times=None)
    for value in [b"old", b"new"]:
        client.set_secret("a", value, attributes={"k": "v"}, policy=WHEN_UNLOCKED)
    assert (client.secret("a"), client.secrets(attributes={"k": "v"})) == (b"new", {"a": client.describe_secret("a")})
    client.delete_secret("a")
    assert rule.hits == 0


def test_a_stolen_store_shows_only_names_and_its_device_key_opens_no_value(file_daemon):
    known = {name: os.urandom(24).hex() for name in ["label", "name", "value", "old", "new"]}
    file_daemon.client.set_passcode(PASSCODE)
    for version in ["old", "new"]:
        fields = {"label": known["label"], "attributes": {known["name"]: known["value"]}, "policy": BY_PASSCODE}
        file_daemon.client.set_secret("token", known[version].encode(), **fields)
    file_daemon.stop()
    assert found_in(file_daemon.stored_files().values(), {name: text.encode() for name, text in known.items()}) == set()
    stolen = StolenStore(file_daemon)
    assert stolen.secret_facts("token")["secret"]["label"] == known["label"]
    with pytest.raises(Shut):
        stolen.secret_values("token")
    assert stolen.secret_values("token", stolen.user_secret(PASSCODE)) == [known["new"].encode(), known["old"].encode()]


@needs_root
def test_a_backup_holds_the_secrets(file_daemon):
    file_daemon.client.set_secret("a", b"v", attributes={"k": "v"})
    with tarfile.open(fileobj=io.BytesIO(file_daemon.ctl("backup", "-").stdout)) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    file_daemon.client.delete_secret("a")
    file_daemon.stop()
    client = file_daemon.restore(files).start().client
    assert (list(client.secrets(attributes={"k": "v"})), client.secret("a")) == (["a"], b"v")


@needs_root
@pytest.mark.no_sanitizer
def test_no_value_stays_in_the_memory_of_the_daemon_or_the_provider(file_daemon):
    login, known = Login(file_daemon).start(), {"old": os.urandom(48), "new": os.urandom(48)}
    try:
        app = login.serve().app()
        for value in known.values():
            assert app.read(app.store({"a": "b"}, value, replace=True)) == value
        app.alias("default")
        assert (
            found_in(writable_memory(file_daemon), known)
            == found_in(writable_pages(login.provider.pid), known)
            == set()
        )
    finally:
        login.close()


@pytest.mark.parametrize("count", [60, pytest.param(None, marks=pytest.mark.long)])
def test_a_flipped_bit_never_empties_a_search_or_changes_a_value(file_daemon, count):
    daemon = file_daemon
    for name in "abc":
        daemon.client.set_secret(name, name.encode(), attributes={"all": "", "own": name})
    daemon.stop()
    files, [(size,)] = daemon.stored_files(), daemon.sql("PRAGMA page_size")
    pages = daemon.sql("SELECT rootpage FROM sqlite_schema WHERE tbl_name LIKE 'secret%'")
    places = [at for (page,) in pages for at in range((page - 1) * size, page * size) if files["keystore.db"][at]]
    errors = set()
    for at in random.Random(1).sample(places, count or len(places)):
        content = bytearray(files["keystore.db"])
        content[at] ^= 1 << at % 8
        client = daemon.restore(files | {"keystore.db": bytes(content)}).start().client
        for name in "abc":
            try:
                assert name in client.secrets(attributes={"all": "", "own": name}), at
                assert client.secret(name) == name.encode(), at
            except VarlinkError as error:
                errors.add(error.name.rpartition(".")[2])
        assert daemon.stop() == 0
    assert {"SecretDamaged"} <= errors <= {"SecretDamaged", "SecretNotFound", "BackendUnavailable"}
