"""Approval by finger through the real fprintd, and the helper that notices changed prints."""

import os
import stat
import struct
import subprocess

import pytest

from support.bus import Logind, Polkit, Reader
from support.client import VarlinkError, accepts_connections, connect, decode, refused
from support.judges import verify
from support.programs import DEADLINE, end_process, program, run, wait_until
from support.users import ALICE, User, needs_root

pytest_plugins = ["support.bus"]
pytestmark = needs_root

UID, NAME = Reader.USER.pw_uid, Reader.USER.pw_name
POLICY = {"authentication": {"methods": ["fingerprint"]}}
PASSCODE = b"correct horse"


class Desk:
    """A user at their seat, with one finger enrolled, a key that needs it, and a prompter."""

    def __init__(self, daemon, bus, **reader):
        self.daemon, self.bus = daemon, bus.start()
        self.logind = Logind(bus)
        self.session = self.logind.log_in(UID, NAME)
        Polkit(bus).allow(*Reader.ACTIONS)
        self.reader = Reader(bus, **reader)
        self.reader.enrol("index")
        self.helper = self.reader.serve_digests(daemon.prints_socket)
        self.client = daemon.start().connect(UID)
        self.key = self.client.create("key", policy=POLICY)
        self.prompter = daemon.connect(UID).watch_prompts()

    def ask(self, client=None):
        """Starts a signature, and returns its prompt once the reader waits."""
        (client or self.client).send("Sign", alias="key", message=b"text")
        prompt = self.prompter.next_prompt()
        self.reader.wait_for_scan()
        return prompt

    def assert_signs(self, *touches):
        self.ask()
        for finger in touches:
            self.reader.touch(finger)
        verify(self.key, b"text", decode(self.client.receive()["signature"]))
        self.reader.wait_until_free()

    def assert_cannot_ask(self):
        with refused("AuthenticationRequired"):
            self.client.sign("key", b"text")


@pytest.fixture
def desk(stopped, bus):
    return Desk(stopped, bus)


def test_enrolled_finger_approves_each_use(desk):
    assert desk.key["enforcedBy"]["authentication"] == "daemon"
    desk.assert_signs("index")
    desk.assert_signs("stranger", "stranger", "index")


def test_the_finger_is_asked_for_on_the_reader_that_knows_it(stopped, bus):
    desk = Desk(stopped, bus, kind="FP_VIRTUAL_DEVICE")
    desk.reader.plug_in_another()
    desk.assert_signs("index")


def test_three_mismatches_refuse_a_call_and_five_stop_the_reader_until_the_passcode(desk):
    desk.client.set_passcode(PASSCODE)
    for mismatches in [3, 2]:
        desk.ask()
        for _ in range(mismatches):
            desk.reader.touch("stranger")
        with refused("AuthenticationFailed", reason="refused"):
            desk.client.receive()
        desk.reader.wait_until_free()
    desk.assert_cannot_ask()
    desk.client.unlock(PASSCODE)
    desk.assert_signs("index")


def test_a_remote_desktop_is_not_at_the_reader(desk):
    desk.logind.log_in(UID, NAME, seat="", Type="x11")
    desk.logind.change(desk.session, Active=False)
    desk.assert_cannot_ask()


def test_reader_that_another_program_holds_cannot_ask(desk):
    other = desk.bus.spawn("fprintd-verify", NAME)
    desk.reader.wait_for_scan()
    desk.assert_cannot_ask()
    desk.reader.touch("index")
    assert other.wait(DEADLINE) == 0
    desk.prompter = desk.daemon.connect(UID).watch_prompts()
    desk.assert_signs("index")


def test_calls_queue_for_the_reader_and_each_takes_a_touch_of_its_own(desk):
    first = desk.ask()
    second = desk.daemon.connect(UID)
    second.send("Sign", alias="key", message=b"another")
    desk.daemon.wait_until_blocked(desk.client, second)
    desk.reader.touch("index")
    verify(desk.key, b"text", decode(desk.client.receive()["signature"]))
    assert desk.prompter.next_prompt()["id"] != first["id"]
    desk.reader.wait_for_scan()
    desk.reader.touch("index")
    verify(desk.key, b"another", decode(second.receive()["signature"]))


def test_a_prompter_that_asks_for_notices_is_told_of_each_mismatch(desk):
    watcher = desk.daemon.connect(UID).watch_prompts(notices=True)
    desk.ask()
    assert "fingersLeft" not in watcher.next_prompt()
    for left in [2, 1]:
        desk.reader.touch("stranger")
        assert watcher.next_prompt()["fingersLeft"] == left
    desk.reader.touch("index")
    assert desk.client.receive()["signature"]


def test_show_and_doctor_name_the_keys_that_lost_the_finger_before_any_use(desk):
    desk.client.set_passcode(PASSCODE)
    desk.client.create("either", policy={"authentication": {"methods": ["fingerprint", "passcode"]}})
    owner = ("--owner", f"uid:{UID}")
    assert "prints" not in desk.daemon.ctl("doctor", *owner, text=True).stdout
    desk.reader.enrol("thumb", "left-thumb")
    assert "lost the method fingerprint" in desk.daemon.ctl("show", "either", *owner, text=True).stdout
    report = desk.daemon.ctl("doctor", *owner, text=True, check=False).stdout
    assert "a finger no longer approves 'either'\n" in report
    assert "damaged or invalidated: 'key'\n" in report


def test_caller_that_hangs_up_frees_the_reader(desk):
    desk.ask()
    assert desk.reader.is_claimed
    desk.client.close()
    desk.reader.wait_until_free()


@pytest.mark.parametrize("position", ["left-thumb", "right-index-finger"], ids=["added", "enrolled again"])
def test_changed_prints_end_the_key_and_not_new_ones(desk, position):
    finger = "thumb" if position == "left-thumb" else "index"
    desk.reader.enrol(finger, position)
    with refused("KeyInvalidated", reason="fingerprintsChanged"):
        desk.client.sign("key", b"text")
    desk.client.delete("key")
    desk.key = desk.client.create("key", policy=POLICY)
    desk.assert_signs(finger)


@pytest.mark.parametrize("fault", ["folder gone", "helper gone"])
def test_prints_that_cannot_be_read_only_suspend_the_key(desk, fault):
    missing = desk.reader.prints if fault == "folder gone" else desk.daemon.prints_socket
    aside = missing.rename(missing.with_name("aside"))
    desk.assert_cannot_ask()
    with refused("Unsupported"):
        desk.client.create("another", policy=POLICY)
    aside.rename(missing)
    desk.prompter = desk.daemon.connect(UID).watch_prompts()
    desk.assert_signs("index")


@pytest.mark.parametrize(
    "change",
    [{"Active": False}, {"LockedHint": True}, {"Class": "greeter"}],
    ids=["background", "lock screen", "greeter"],
)
def test_reader_is_not_claimed_for_a_user_away_from_the_seat(desk, change):
    desk.logind.change(desk.session, announce=False, **change)
    desk.assert_cannot_ask()
    assert not desk.reader.is_claimed


@pytest.mark.parametrize("announced", [True, False], ids=["during the scan", "at the match"])
def test_losing_the_seat_ends_the_question(desk, announced):
    desk.ask()
    desk.logind.change(desk.session, announce=announced, Active=False)
    if not announced:
        desk.reader.touch("index")
    with refused("AuthenticationRequired"):
        desk.client.receive()
    desk.reader.wait_until_free()


def test_reader_is_claimed_only_while_a_prompter_shows_the_request(desk):
    desk.ask()
    desk.prompter.close()
    with refused("AuthenticationRequired"):
        desk.client.receive()
    desk.reader.wait_until_free()
    desk.assert_cannot_ask()


def test_passcode_never_stands_in_for_a_finger(desk):
    desk.client.set_passcode(PASSCODE)
    prompt = desk.ask()
    assert prompt["methods"] == ["fingerprint"]
    answerer = desk.daemon.connect(UID)
    with pytest.raises(VarlinkError):
        answerer.answer(prompt, PASSCODE)
    answerer.answer(prompt)
    with refused("AuthenticationFailed", reason="refused"):
        desk.client.receive()


def test_match_announced_by_a_stranger_is_ignored(desk):
    desk.ask()
    desk.bus.forge(desk.daemon.process, Reader.path, Reader.interface, "VerifyStatus", "sb", "verify-match", "true")
    for _ in range(3):
        desk.reader.touch("stranger")
    with refused("AuthenticationFailed", reason="refused"):
        desk.client.receive()


def test_fprintd_that_dies_cannot_ask(desk):
    desk.ask()
    end_process(desk.reader.process)
    with refused("AuthenticationRequired"):
        desk.client.receive()


class TestHelper:
    NO_PRINTS, UNREADABLE = b"\0", b""

    @pytest.fixture(autouse=True)
    def helper(self, workspace):
        self.socket, self.folder = workspace / "socket", workspace / "prints"
        self.device = self.folder / NAME / "driver/0"
        self.device.mkdir(parents=True)
        self.command = [program("keystored-prints"), "--prints-dir", self.folder]
        process = subprocess.Popen([*self.command, "--socket", self.socket, "--user", NAME])
        try:
            wait_until(lambda: accepts_connections(self.socket), "keystored-prints listens")
            yield
            assert process.poll() is None
        finally:
            end_process(process)

    def ask(self, question=struct.pack(">I", UID), path=None):  # noqa: B008
        with connect(path or self.socket) as connection:
            connection.settimeout(DEADLINE)
            connection.sendall(question)
            return connection.recv(100)

    def test_digest_changes_with_the_prints_alone(self):
        assert self.ask() == self.ask(struct.pack(">I", 0)) == self.NO_PRINTS
        finger = self.device / "7"
        finger.write_bytes(b"print")
        first, written = self.ask(), finger.stat().st_mtime_ns
        assert len(first) == 33 and first == self.ask()
        finger.write_bytes(b"other")
        os.utime(finger, ns=(0, written))
        other_bytes = self.ask()
        os.utime(finger, ns=(0, written + 10**9))
        other_time = self.ask()
        finger.rename(self.device / "8")
        assert len({first, other_bytes, other_time, self.ask()}) == 4

    @pytest.mark.parametrize("oddity", ["link", "linked user", "fifo", "huge", "deep", "many"])
    def test_what_fprintd_would_not_write_is_unreadable(self, oddity):
        (self.device / "7").write_bytes(b"print")
        odd = self.device / "odd"
        match oddity:
            case "link":
                odd.symlink_to("7")
            case "linked user":
                (self.folder / NAME).rename(self.folder / "elsewhere")
                (self.folder / NAME).symlink_to("elsewhere")
            case "fifo":
                os.mkfifo(odd)
            case "huge":
                odd.write_bytes(bytes(5 << 20))
            case "deep":
                (odd / "a/b/c").mkdir(parents=True)
            case "many":
                for number in range(600):
                    (self.device / f"x{number}").touch()
        assert self.ask() == self.UNREADABLE

    def test_unknown_uid_or_malformed_question_gets_no_answer(self):
        for question in (struct.pack(">I", ALICE), b"\0", bytes(5)):
            assert self.ask(question) == self.UNREADABLE

    def test_only_the_named_user_can_connect(self):
        status = self.socket.stat()
        assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (UID, 0o600)
        stranger = User(ALICE)
        try:
            with pytest.raises(PermissionError):
                stranger.connect(self.socket)
        finally:
            stranger.close()

    def test_socket_from_systemd_gives_the_same_digest(self, workspace):
        (self.device / "7").write_bytes(b"print")
        path = workspace / "activated"
        process = subprocess.Popen(["systemd-socket-activate", "--listen", path, *self.command])
        try:
            wait_until(lambda: accepts_connections(path), "the socket listens")
            assert self.ask(path=path) == self.ask() != self.UNREADABLE
        finally:
            end_process(process)

    def test_without_a_socket_it_says_what_to_do(self):
        result = run(*self.command, check=False)
        assert result.returncode == 2 and b"--socket" in result.stderr
