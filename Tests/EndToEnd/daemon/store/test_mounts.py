"""A store on a real file system that is full or read-only."""

import contextlib
import shutil
from pathlib import Path

import pytest

from support.client import USER, refused
from support.endorsed import CHALLENGE
from support.gates import ALWAYS, NEW_PASSCODE, PASSCODE, PIN, WHEN_UNLOCKED, WRONG, outcome
from support.judges import assert_signs, wait_for_recovery
from support.leases import Issuer
from support.mounts import Mount
from support.programs import c_library
from support.users import ALICE, needs_root

pytestmark = needs_root

# The cause and the next step that each trouble's errors must give.
WORDS = {
    "full": ["Free some space"],
    "without inodes": ["unable to open"],
    "read-only": ["Read-only file system", "mount it for writing"],
}


@pytest.fixture
def mounted(new_daemon, backend):
    daemon = new_daemon(backend)
    daemon.variables["LD_PRELOAD"] = str(c_library("cheap_argon2"))
    with contextlib.closing(Mount(daemon)) as daemon.mount:
        yield daemon


def assert_names(trouble, call, *arguments, **options):
    with refused("BackendUnavailable") as caught:
        call(*arguments, **options)
    assert all(words in caught.value.parameters["reason"] for words in WORDS[trouble]), caught.value


@pytest.mark.parametrize(
    ("trouble", "before"),
    [
        ("full", "running"),
        ("full", "stopped"),
        ("full", "killed"),
        ("without inodes", "stopped"),
        # The kernel refuses to make a mount read-only while a file in it is open for writing.
        ("read-only", "stopped"),
        ("read-only", "killed"),
    ],
)
def test_keys_go_on_signing_and_changes_wait_for_the_disk(mounted, trouble, before):
    daemon, issuer = mounted.start(), Issuer()
    client = daemon.client
    client.set_passcode(PASSCODE, isLoginPassword=True)
    gated = client.create("gated", policy=WHEN_UNLOCKED)
    counted = client.create("counted", policy=ALWAYS | {"maxUses": 1})
    pinned = client.create("pinned", policy=ALWAYS | {"pinAttempts": 3}, pin=PIN)
    leased = client.create("leased", policy=ALWAYS | issuer.policy)
    plain = [client.create(level, securityLevel=level, policy=ALWAYS) for level in daemon.levels]
    daemon.kill() if before == "killed" else daemon.stop()
    if before != "running":
        daemon.mount.spoil(trouble)
    client = daemon.start().client
    # A start empties the log if it can, which makes room.
    daemon.mount.spoil(trouble)
    aliases = client.aliases()

    for key in plain:
        assert_signs(client, key)
    assert_names(trouble, client.create, "new")
    assert_names(trouble, client.delete, "software")
    assert_names(trouble, client.call, "Purge", owner="uid:0")
    assert_names(trouble, client.attest_x509, "software", CHALLENGE)
    assert_names(trouble, client.set_passcode, NEW_PASSCODE, current=PASSCODE)
    assert_names(trouble, issuer.renew, client)
    assert_names(trouble, client.sign, "counted", b"m")
    assert outcome(client.sign, "leased", b"m") == "LeaseExpired"
    assert_names(trouble, client.call, f"{USER}.OfferLoginPassword", password=WRONG)
    if daemon.tpm:
        client.unlock(PASSCODE)
        assert_signs(client, gated)
        assert_signs(client, pinned, pin=PIN)
    # Only a chip can count the first of these, and then the delays could not be kept.
    for pin in [WRONG, WRONG, PIN]:
        assert_names(trouble, client.sign, "pinned", b"m", pin=pin)
    assert outcome(client.call, "Reset") == "BackendUnavailable"
    assert outcome(daemon.connect().call, "Backup", more=True) == "BackendUnavailable"
    if trouble != "without inodes":
        assert all(words in client.status()["problem"] for words in WORDS[trouble])
    for key in plain:
        assert_signs(client, key)

    daemon.mount.mend()
    assert (client.aliases(), client.status().get("problem")) == (aliases, None)
    with refused("WrongPin", attemptsLeft=1 if daemon.tpm else 2):
        client.sign("pinned", b"m", pin=WRONG)
    assert client.state()["attemptsLeft"] == 10
    client.unlock(PASSCODE)
    issuer.renew(client)
    for key in [gated, counted, leased]:
        assert_signs(client, key)
    new = client.create("new", policy=ALWAYS)
    assert any(
        f" WRITE {daemon.process.pid} " in line and "POSIX" in line
        for line in Path("/proc/locks").read_text().splitlines()
    )
    daemon.kill()
    assert_signs(daemon.start().client, new)


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_the_first_store_is_made_once_the_disk_takes_it(mounted, trouble):
    mounted.mount.spoil(trouble)
    client = mounted.start().client
    assert_names(trouble, client.create, "key")
    mounted.mount.mend()
    wait_for_recovery(client)
    assert_signs(client, client.create("key"))


def test_a_passcode_needs_room_for_its_users_keys_alone_and_gives_it_back(new_daemon):
    daemon = new_daemon("file")
    daemon.variables["LD_PRELOAD"] = str(c_library("cheap_argon2"))
    with contextlib.closing(Mount(daemon)) as mount:
        daemon.start().connect(ALICE).create("key", policy=WHEN_UNLOCKED)
        for number in range(500):
            daemon.client.create(f"{number:0100}", "aes256")
            # A stop empties the log, which may grow to the size of this whole disk.
            if number % 100 == 0:
                daemon.restart()
        daemon.restart()
        room = (mount.seen_from_here / "keystore.db").stat().st_size // 3
        (mount.seen_from_here / "filler").write_bytes(bytes(shutil.disk_usage(mount.seen_from_here).free - room))

        assert_names("full", daemon.client.set_passcode, PASSCODE)
        assert shutil.disk_usage(mount.seen_from_here).free > room // 2
        alice = daemon.connect(ALICE)
        alice.set_passcode(PASSCODE)
        assert_signs(alice, alice.create("another"))
