"""`keystorectl recovery`, and what the other commands say and ask about recovery."""

import itertools
import json
import os
import re
import signal
import stat
import time

import pytest

from support.client import decode
from support.faulty_disk import Fault, FaultyDisk
from support.fixtures import FIXTURES, notes_in
from support.gates import ALWAYS, PASSCODE
from support.kit import CODE, Code, names, secret_record, text_of
from support.programs import run
from support.terminal import Terminal
from support.users import needs_root


class User:
    def __init__(self, daemon):
        self.daemon, self.kits = daemon, daemon.folder / "home/.local/share/keystored"
        daemon.variables["HOME"] = str(daemon.folder / "home")

    @property
    def client(self):
        return self.daemon.client

    def export(self, *words, **options):
        return json.loads(self.daemon.ctl("recovery", "export", "--json", *words, **options).stdout)

    def restore(self, code, *words, status=0):
        done = self.try_restore(code, *words, "--json")
        assert done.returncode == status, done
        return json.loads(done.stdout or done.stderr)

    def try_restore(self, code, *words):
        words = ("recovery", "restore", "--recovery-code-file", "-", *words)
        return self.daemon.ctl(*words, input=code, text=True, check=False)

    def checks(self):
        report = json.loads(self.daemon.ctl("doctor", "--json").stdout)
        return {each["name"]: (each["result"], each["detail"]) for each in report["checks"]}


@pytest.fixture
def user(file_daemon):
    return User(file_daemon)


@pytest.fixture
def kit(workspace):
    """A file with the secrets a, b and c."""
    path = workspace / "a.kit"
    path.write_text(text_of(Code(CODE).write([secret_record(name, name.encode()) for name in "abc"])))
    return path


def test_the_default_kit_is_private_and_is_written_only_when_it_differs(user):
    refusal = user.daemon.ctl("recovery", "export", text=True, check=False)
    assert (refusal.returncode, user.kits.exists()) == (1, False) and "recovery new-code" in refusal.stderr
    code = user.daemon.ctl("recovery", "new-code", text=True).stdout
    user.client.set_secret("token", b"v")
    user.client.lock()
    assert user.export()["written"]
    [path] = user.kits.iterdir()
    assert re.fullmatch(r"[0-9a-f]{32}\.kit", path.name)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (user.kits, path)] == [0o700, 0o600]
    content = path.read_text()
    assert Code(code).read(content.splitlines())["secret", "token"]["values"] == [b"v"]
    assert user.export() == {"path": str(path), "written": False}
    for spoiled in [content[:-9], content + "x", content[:300] + "!" + content[301:]]:
        path.write_text(spoiled)
        assert user.export()["written"] and path.read_text() == content
    assert user.daemon.ctl("recovery", "export", "-", text=True).stdout == content
    assert "keep the old code" in user.daemon.ctl("recovery", "new-code", text=True).stderr
    assert user.export() == {"path": str(path), "written": True}


def test_an_older_store_that_is_put_back_does_not_cost_the_newer_kit(user):
    code = user.client.new_code()
    assert user.daemon.stop() == 0
    older = user.daemon.stored_files()
    user.daemon.start().client.set_secret("later", b"v")
    user.export()
    user.daemon.stop()
    user.daemon.restore(older).start()
    for name in "abc":
        user.client.set_secret(name, b"v")
    for name in "de":
        user.client.set_secret(name, b"v")
        path = user.export()["path"]
    [kept] = [each for each in user.kits.iterdir() if str(each) != path]
    assert names(user.restore(code, kept)) == {"restored": ["later"]}


def test_a_new_code_keeps_the_one_in_its_file(user, workspace):
    for _ in range(3):
        user.daemon.ctl("recovery", "new-code", "-o", workspace / "code")
    assert len({path.read_text() for path in workspace.glob("code*")}) == 3
    assert Code((workspace / "code").read_text()).opens(user.client.kit()[0])


def test_setup_offers_a_restore_until_everything_is_back(user, kit):
    def setup(code):
        words = ("--yes", "--json", "--skip", "passcode,code,prompter,agent,key,git", "--recovery-code-file", "-")
        done = user.daemon.ctl("setup", *words, input=code, text=True, check=False)
        outcomes = {step["name"]: step["outcome"] for step in json.loads(done.stdout)["steps"]}
        return outcomes["restore"], outcomes["files"]

    own = user.client.new_code()
    user.client.set_secret("b", b"in the way")
    user.export()
    kit.rename(user.kits / "old.kit")
    assert setup(own) == setup(CODE) == ("failed", "unchanged")
    user.client.delete_secret("b")
    assert setup(CODE) == ("changed", "changed")
    assert setup(CODE) == ("unchanged", "unchanged")
    assert user.client.secret("b") == b"b"


def test_a_mistyped_code_is_asked_for_again_and_a_newer_value_stays(user):
    code = user.client.new_code()
    user.client.set_secret("token", b"old", modified=1)
    user.export()
    user.client.set_secret("token", b"new")
    with Terminal(user.daemon, "recovery", "restore", "--dry-run") as terminal:
        terminal.answer(b"of the kit: ", b"a slip\n")
        terminal.answer(b"of the kit: ", code.encode() + b"\n")
        assert terminal.finish() == 1
    assert b"newer value" in terminal.screen and b"delete" not in terminal.screen


def test_the_largest_secret_comes_back_with_its_earlier_value(user, new_daemon, workspace):
    code, values = user.client.new_code(), [os.urandom(1 << 20) for _ in range(2)]
    for name, value in itertools.product("ab", values):
        user.client.set_secret(name, value, label="\1" * 4096, attributes={"a": "\1" * 16_000})
    user.export(workspace / "kit")
    assert Code(code).read((workspace / "kit").read_text().splitlines())["secret", "b"]["values"] == values[::-1]
    new = User(new_daemon("file").start())
    own = new.client.new_code()
    assert names(new.restore(code, workspace / "kit")) == {"restored": ["a", "b"]}
    assert new.client.secrets() == user.client.secrets()
    assert [new.client.secret("b", previous=each) for each in (True, False)] == values
    assert Code(own).read(new.client.kit())["secret", "a"]["values"] == values[::-1]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \t\n\n  "),
        str.rstrip,
    ],
)
def test_a_kit_and_a_code_read_as_people_save_them(user, kit, saved):
    kit.write_text(saved(kit.read_text()))
    assert names(user.restore(f"\ufeff{CODE.lower().replace('-', ' ')}\r\n", kit)) == {"restored": ["a", "b", "c"]}


def test_a_kit_that_is_cut_short_or_damaged_gives_the_rest_and_exits_1(user, kit):
    whole = kit.read_bytes()
    head, a, b, c, end, _ = whole.split(b"\n")
    kit.write_bytes(b"\n".join([head, a]))
    report = user.restore(CODE, kit, status=1)
    assert (names(report), report["complete"]) == ({"restored": ["a"]}, False)
    kit.write_bytes(b"\n".join([head, a, b[:-30] + b'\0\xff"' * 10, b"\0" * (3 << 20), c, end]))
    report = user.restore(CODE, kit, status=1)
    assert names(report) == {"restored": ["c"], "present": ["a"], "failed": ["", "", "b"]}
    assert all("damaged" in each["reason"] for each in report["failed"])
    kit.write_bytes(whole)
    assert names(user.restore(CODE, kit)) == {"restored": ["b"], "present": ["a", "c"]}


def test_what_is_no_kit_is_refused_at_once_with_its_cause(user, kit):
    whole = kit.read_text()
    for content, cause in [
        (b"", "not a recovery kit"),
        (whole.encode("utf-16"), "UTF-16"),
        (whole.replace("kit 1", "kit 2").encode(), "newer keystored"),
        (whole.replace("abab", "abac", 1).encode(), "first line is damaged"),
        (whole[:100].encode(), "first line is damaged"),
    ]:
        kit.write_bytes(content)
        done = user.try_restore(CODE, kit)
        assert done.returncode == 1 and cause in done.stderr
    assert "not a recovery kit" in user.try_restore(CODE, "/dev/zero").stderr
    kit.write_text(whole)
    assert user.restore("AAAA", kit, status=3)["error"].endswith("WrongRecoveryCode")
    os.truncate(kit, (1 << 30) + 1)
    assert "1 GiB" in user.try_restore(CODE, kit).stderr
    assert user.try_restore(CODE).returncode == 4
    assert user.client.secrets() == {}


def test_the_latest_kit_that_the_code_opens_is_taken(user):
    user.kits.mkdir(parents=True)
    for name, code, changed in [("old", CODE, 1), ("new", CODE, 2), ("another's", "ZZZZ", 3)]:
        kit = Code(code).write([secret_record(name, b"v")], changed=changed)
        (user.kits / f"{name}.kit").write_text(text_of(kit))
    os.mkfifo(user.kits / "pipe.kit")
    assert "pipe.kit is left out" in user.try_restore(CODE, "--dry-run").stderr
    assert user.client.secrets() == {}
    assert names(user.restore(CODE)) == {"restored": ["new"]}


@needs_root
def test_a_backup_in_the_stores_place_serves_as_a_kit_on_another_backend(new_daemon, workspace):
    old, new = new_daemon("tpm").start(), User(new_daemon("file"))
    code = old.client.new_code()
    key, bound = old.client.create("key", recoverable=True), old.client.create("bound")
    old.ctl("backup", workspace / "backup.tar")
    new.daemon.state.mkdir(mode=0o700)
    run("tar", "--extract", "--file", workspace / "backup.tar", "--directory", new.daemon.state)
    new.daemon.start().ctl("reset", "--yes")
    [aside] = new.daemon.state.glob("set-aside-*")
    before = {path: path.read_bytes() for path in aside.iterdir()}
    report = new.restore(code)
    assert report["leftBehind"] == [{"kind": "key", "owner": "uid:0", "name": "bound", "publicKey": bound["publicKey"]}]
    assert new.client.keys() == [key | {"origin": "restored"}]
    assert {path: path.read_bytes() for path in aside.iterdir()} == before


def test_a_fault_while_exporting_leaves_the_old_kit_or_the_new(user):
    user.client.new_code()
    path = user.export()["path"]
    disk, old = FaultyDisk(user.kits), user.client.kit()
    start = disk.image()
    user.client.set_secret("token", b"v")
    for number, fault in ((number, fault) for number in itertools.count(1) for fault in Fault):
        disk.restore(start)
        disk.spoil(number, fault)
        done = user.daemon.ctl("recovery", "export", env=user.daemon.environment | disk.variables, check=False)
        if not disk.mend():
            break
        if done.returncode == 0:
            disk.cut_power()
        elif done.returncode == -signal.SIGKILL:
            disk.after_death()
        with open(path) as kit:
            assert kit.read().splitlines() in [user.client.kit()] + [old] * (done.returncode != 0), (number, fault)
    assert number > 3


def test_a_key_says_everywhere_that_it_is_recoverable(user):
    ctl = user.daemon.ctl
    made = ctl("create", "key", "--recoverable", text=True)
    assert "recoverable" in made.stdout and "recovery new-code" in made.stderr
    assert re.search(r"^Recoverable +yes$", ctl("show", "key", text=True).stdout, re.MULTILINE)
    assert ctl("list", text=True).stdout.split()[-3:] == ["yes", "-", "-"]
    for options, status in [([], 0), (["--recoverable"], 0), (["--this-device-only"], 1)]:
        assert ctl("create", "key", "--if-absent", *options, check=False).returncode == status
    for options in [["--this-device-only"], ["--max-uses", "1"], ["--level", "tpm"]]:
        assert ctl("create", "other", "--recoverable", *options, check=False).returncode == 2
    ctl("secret", "set", "local", "--this-device-only", input=b"v")
    assert not user.client.describe_secret("local")["recoverable"]


def test_a_terminal_is_asked_about_a_key_for_data_and_then_gets_a_code(user):
    with Terminal(user.daemon, "create", "bound", "--algorithm", "aes256") as terminal:
        terminal.answer(b"outlive this machine? [Y/n] ", b"n\n")
        assert terminal.finish() == 0
    for words in [
        ("signs",),
        ("counted", "--algorithm", "aes256", "--max-uses", "3"),
        ("bound", "--algorithm", "aes256", "--if-absent"),
    ]:
        with Terminal(user.daemon, "create", *words) as terminal:
            assert terminal.finish() == 0
    with Terminal(user.daemon, "create", "files", "--purpose", "agree") as terminal:
        terminal.answer(b"outlive this machine? [Y/n] ", b"\n")
        terminal.answer(b"code back: ", b"a slip\n")
        code = re.search(rb"(\w{4}-){7}\w{4}", terminal.screen)[0]
        terminal.expect(b"not the code")
        terminal.answer(b"code back: ", code.lower() + b"\n")
        assert terminal.finish() == 0
    copies = Code(code.decode()).read(user.client.kit())
    assert [name for (_, name), copy in copies.items() if copy["values"]] == ["files"]


def test_doctor_notes_what_a_thief_would_get_and_what_would_be_lost(user):
    def results():
        checks = user.checks()
        return checks["theft"][0], checks["recovery"][0]

    user.client.set_secret("token", b"v")
    assert results() == ("note", "note")
    user.client.set_passcode(PASSCODE)
    assert results() == ("ok", "note")
    path = user.export()["path"]
    os.truncate(path, 400)
    assert results() == ("ok", "note")
    user.export()
    os.utime(path, (0, time.time() - 90_000))
    assert results() == ("ok", "ok")
    user.client.create("open", policy=ALWAYS, owner=f"uid:{os.geteuid()}/app:org.example.App")
    checks = user.checks()
    assert "1 of your 2" in checks["theft"][1] and "1 of your 2" in checks["recovery"][1]
    assert results() == ("note", "note")
    os.utime(path, (0, time.time() - 80_000))
    assert results() == ("note", "ok")
    user.client.new_code(PASSCODE)
    assert results() == ("note", "note")


def test_setup_gives_a_user_of_the_first_release_a_code_and_restricts_their_open_keys(daemon_of):
    folder = FIXTURES / "0.1.0/store-tpm"
    user, notes = User(daemon_of(folder).start()), notes_in(folder)
    user.client.create("chosen", policy=ALWAYS)
    before = {key["alias"]: key for key in user.client.keys()}
    assert not any(key["recoverable"] for key in before.values()) and user.client.kit() is None
    passcode = user.daemon.folder / "passcode"
    passcode.write_bytes(decode(notes["passcode"]))
    words = (
        "setup",
        "--yes",
        "--skip",
        "prompter,agent,key,git",
        "--passcode-file",
        passcode,
        "-o",
        user.daemon.folder / "code",
    )
    done = user.daemon.ctl(*words, text=True, check=False)
    print(done.stdout, done.stderr)
    still_open = {key["alias"] for key in user.client.keys() if key["policy"]["accessibility"] == "always"}
    with_pin = {alias for alias, key in before.items() if "pinAttempts" in key["policy"]}
    assert (done.returncode, still_open - with_pin) == (0, {"chosen"})
    copies = Code((user.daemon.folder / "code").read_text()).read(user.client.kit())
    assert {name for (_, name), copy in copies.items() if copy["values"]} == {"files"}
    assert {name for _, name in copies} >= set(before)
