"""What an output keeps of the file that it replaces, as getfacl sees it."""

import shutil

import pytest

from support.programs import program, run
from support.users import ALICE, BOB, CAROL, needs_root

pytestmark = needs_root


@pytest.fixture
def replaced(file_daemon, workspace):
    """Gives the owner, the group and the ACL of Alice's file in Bob's group, after a command has written to it."""
    folder = workspace / "out"
    folder.mkdir()
    file_daemon.client.create("k")
    file_daemon.connect(CAROL).create("k")
    tool = shutil.copy(program("keystorectl"), workspace)

    def replace(mode, *words, entry=None, folder_mode=0o777, default=None, carol_in=None):
        path = folder / "file"
        path.unlink(missing_ok=True)
        path.write_text("old")
        shutil.chown(path, ALICE, BOB)
        path.chmod(mode)
        folder.chmod(folder_mode)
        if entry:
            run("setfacl", "-m", entry, path)
        if default:
            run("setfacl", "-dm", default, folder)
        as_carol = ["setpriv", f"--reuid={CAROL}", f"--regid={CAROL}", f"--groups={carol_in}"] if carol_in else []
        run(*as_carol, tool, *(words or ["public", "k"]), "-o", path, env=file_daemon.environment, umask=0o022)
        assert path.read_bytes() != b"old"
        return path.stat().st_uid, path.stat().st_gid, " ".join(run("getfacl", "-cnE", path, text=True).stdout.split())

    return replace


def test_the_owner_the_mode_and_the_acl_stay_but_not_setuid(replaced):
    assert replaced(0o4770) == (ALICE, BOB, "user::rwx group::rwx other::---")
    assert replaced(0o600, entry="u:7:rw") == (ALICE, BOB, "user::rw- user:7:rw- group::--- mask::rw- other::---")
    assert replaced(0o640, default="u:7:rw") == (ALICE, BOB, "user::rw- group::r-- other::---")


def test_a_secret_is_for_the_owner_alone_and_not_for_one_who_lay_in_wait(replaced, file_daemon, workspace):
    file_daemon.ctl("create", "box", "--algorithm", "aes256")
    file_daemon.ctl("seal", "box", "-o", workspace / "sealed", input=b"secret")
    unseal, private = ["unseal", "box", workspace / "sealed"], "user::rw- group::--- other::---"
    assert replaced(0o666, *unseal, entry="u:7:r", folder_mode=0o755) == (ALICE, BOB, private)
    for open_to_others in [0o1777, 0o777, 0o775]:
        assert replaced(0o666, *unseal, folder_mode=open_to_others) == (0, 0, private)


def test_a_folders_owner_gets_a_secret_but_no_backup_and_nothing_through_a_planted_link(file_daemon, workspace):
    file_daemon.ctl("create", "box", "--algorithm", "aes256")
    sealed = file_daemon.ctl("seal", "box", input=b"secret").stdout
    home, shared = workspace / "home", workspace / "shared"
    for folder in [home, shared]:
        folder.mkdir()
    shared.chmod(0o777)
    shutil.chown(home, ALICE)
    (shared / "link").symlink_to(path := home / "file")

    def owner_after(*words):
        path.write_text("old")
        shutil.chown(path, ALICE)
        file_daemon.ctl(*words, input=sealed)
        return path.stat().st_uid

    assert owner_after("unseal", "box", "-o", path) == ALICE
    assert owner_after("unseal", "box", "-o", shared / "link") == 0
    assert owner_after("backup", path) == 0


def test_a_user_keeps_the_group_or_gives_the_new_one_no_more_than_others_had(replaced):
    assert replaced(0o660, carol_in=BOB) == (CAROL, BOB, "user::rw- group::rw- other::---")
    assert replaced(0o662, carol_in=CAROL) == (CAROL, CAROL, "user::rw- group::-w- other::-w-")
