"""A uid's keys stay with its account, which the daemon finds in a passwd file of the test's own."""

from pathlib import Path

import pytest

from support.client import refused
from support.fixtures import FIXTURES, copy, notes_in
from support.judges import assert_signs
from support.users import ALICE, needs_root

pytestmark = needs_root


@pytest.fixture
def daemon(new_daemon):
    daemon = new_daemon("file")
    name_account(daemon, "alice")
    script, command_line = 'mount --bind "$0" /etc/passwd && exec "$@"', daemon.command_line()
    daemon.command_line = lambda: ["unshare", "--mount", "sh", "-c", script, daemon.folder / "passwd", *command_line]
    return daemon.start()


def name_account(daemon, name):
    (daemon.folder / "passwd").write_text(f"{Path('/etc/passwd').read_text()}{name}:x:{ALICE}:{ALICE}::/:/bin/sh\n")


def test_a_new_account_is_refused_until_the_old_one_is_purged(daemon):
    daemon.connect(ALICE).create("key")
    name_account(daemon, "bob")
    bob = daemon.connect(ALICE)
    assert f"keystorectl purge uid:{ALICE}" in bob.status()["problem"]
    for call in [lambda: bob.sign("key", b"m"), bob.keys, bob.events, lambda: bob.delete("key")]:
        with refused("PermissionDenied"):
            call()
    daemon.ctl("purge", f"uid:{ALICE}", "--yes")
    assert_signs(bob, bob.create("key"))


def test_a_renamed_account_adopts_its_keys(daemon):
    key = daemon.connect(ALICE).create("key")
    name_account(daemon, "alicia")
    daemon.ctl("adopt", f"uid:{ALICE}")
    assert_signs(daemon.restart().connect(ALICE), key)


def test_keys_from_format_1_go_to_the_account_that_has_their_uid_at_the_upgrade(daemon):
    released = FIXTURES / "0.1.0/store-file"
    [key] = [key for key in notes_in(released)["others"] if key["owner"] == f"uid:{ALICE}"]
    daemon.stop()
    copy(released / "state", daemon.restore({}).state)
    daemon.start().stop()
    name_account(daemon, "bob")
    with refused("PermissionDenied"):
        daemon.start().connect(ALICE).keys()
    name_account(daemon, "alice")
    assert_signs(daemon.connect(ALICE), key)
