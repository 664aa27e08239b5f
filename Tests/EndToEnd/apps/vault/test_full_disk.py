"""A vault on a real file system that is full, and that holds the keystore too."""

import contextlib
import os

import pytest

from support.devicebind import FAILED
from support.mounts import Mount
from support.users import needs_root
from support.vault import FIELD, RECORD

pytestmark = needs_root

LARGE = "x" * (1 << 20)


@pytest.fixture
def vault(new_daemon, new_vault):
    daemon = new_daemon("file")
    with contextlib.closing(Mount(daemon)) as mount:
        vault = mount.sharing(new_vault(daemon.start()))
        vault.path, vault.mount = daemon.state / "vault", mount
        yield vault.init_local("--insecure-allow-software")


def free_bytes(vault):
    status = os.statvfs(vault.mount.seen_from_here)
    return status.f_bavail * status.f_frsize


def test_removing_a_document_frees_its_room(vault):
    vault.run("add-file", "large", "-", input=LARGE, **vault.quickly)
    vault.mount.spoil("full")
    vault.fails(FAILED, "DiskFailed", "put", "new", FIELD, **vault.quickly)
    vault.call("rm", "large", **vault.quickly)
    assert free_bytes(vault) >= len(LARGE)
    assert vault.put("new", FIELD, "value").names() == [RECORD, "new"]


@pytest.mark.parametrize("trouble", ["full", "out of inodes"])
def test_one_record_after_another_can_be_removed(vault, trouble):
    vault.put("large", FIELD, LARGE).put("git/https://ada@code.example.org", "password", "secret")
    vault.mount.spoil(trouble)
    for name in ["large", RECORD]:
        vault.call("rm", name, **vault.quickly)
        assert os.path.getsize(vault.mount.seen_from_here / "vault/vault.db-reserve") > len(LARGE)
    vault.run("git-credential", "erase", input="protocol=https\nhost=code.example.org\n", **vault.quickly)
    assert vault.names() == []


def test_a_factor_can_be_removed_and_the_vault_destroyed(vault):
    vault.add_pin().mount.spoil("full")
    vault.call("factor", "remove", "pin")
    assert len(vault.aliases) == 1
    vault.mount.spoil("full")
    vault.call("logout", "--yes")
    assert (vault.aliases, list((vault.mount.seen_from_here / "vault").iterdir())) == (set(), [])
