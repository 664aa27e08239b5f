"""Every change to an account, with a fault at each write, each sync and each call to the daemon."""

import contextlib
import hashlib

import pytest

from support.command_sweep import Command, Stage, read_only
from support.devicebind import NEW_PIN, PIN, WRONG_PIN
from support.faulty_disk import Fault
from support.flows import cheap_hash
from support.relying_party import EMAIL, PASSWORD
from support.sweep import sampled
from support.users import needs_root

ALL_KEYS = ["pin", "session", "sign"]


def signed_in(device):
    device.sign_in()


def bound(device):
    device.sign_in().enroll()


def logged_in(device):
    bound(device)
    device.call("login", pin=PIN)


# In words, {url} is the server's address and {id} the key's id.
SIGN_IN = ["--server", "{url}", "signin", EMAIL]
COMMANDS = {
    "first signin": Command(
        SIGN_IN, {"session": "new aal1", "keys": ["session"], "files": ["default.json"]}, {"password": PASSWORD}
    ),
    "signin": Command(SIGN_IN, {"session": "new aal1"}, {"password": PASSWORD}, signed_in),
    # The server sends a PIN secret once, so a fault before it is stored leaves work for a second run.
    "enroll": Command(
        ["enroll"],
        {"enrolled": 1, "keys": ALL_KEYS, "login": PIN},
        {"pin": PIN},
        signed_in,
        tries=[PIN],
        unfinished={"login": "Unfinished"},
    ),
    "rotate": Command(
        ["rotate"], {"login": NEW_PIN}, {"pin": NEW_PIN}, bound, [NEW_PIN, PIN], None, {"login": "Unfinished"}
    ),
    "change-pin": Command(
        ["change-pin"], {"login": NEW_PIN}, {"pin": PIN, "new_pin": NEW_PIN}, logged_in, [NEW_PIN, PIN]
    ),
    "login": Command(["login"], {"session": "new aal2"}, {"pin": PIN}, bound),
    "wrong PIN": Command(["login"], {"failures": 1}, {"pin": WRONG_PIN}, bound, refusal="WrongPin"),
    "remove": Command(
        ["remove", "{id}"],
        {"enrolled": 0, "keys": [], "session": "NotSignedIn"},
        prepare=logged_in,
        unfinished={"enrolled": 0},
    ),
    "logout": Command(
        ["logout"], {"session": "NotSignedIn", "keys": []}, {}, signed_in, unfinished={"session": "NotSignedIn"}
    ),
    "forget": Command(["forget", "--yes"], {"session": "NoServer", "keys": [], "files": []}, prepare=bound),
}


class AccountStage(Stage):
    def __init__(self, device, command):
        super().__init__(device, device.folder / ".local", command, device.site.server)

    def prepare(self, command):
        device = self.home
        device.site.server.sql("UPDATE identities SET password = ?", cheap_hash())
        self.session = key = None
        if command.prepare:
            command.prepare(device)
            self.session, key = self.session_id(), device.state.get("key")
        return command.filled(url=device.site.url, id=key and key["id"])

    def session_id(self):
        """From the server's table, since whoami does not describe a session that must step up."""
        digest = hashlib.sha256(self.home.token.encode()).digest()
        return self.home.site.server.sql("SELECT id FROM sessions WHERE token = ?", digest)[0][0]

    def next_command(self):
        return self.home.run("token", check=False)

    def finish(self):
        if self.command.words[0] != "remove":
            return self.act()
        # The session has gone with its key.
        self.home.sign_in()
        result = self.act()
        self.home.call("logout")
        return result

    def observe(self, _, tries):
        device, state = self.home, {}
        failure = device.attempt("whoami")
        if failure and failure.name != "SecondFactorRequired":
            state["session"] = failure.name
        else:
            state["session"] = f"{'old' if self.session_id() == self.session else 'new'} {device.level}"
        state["files"] = sorted(path.name for path in device.state_folder.glob("*") if path.suffix != ".lock")
        state["keys"], state["enrolled"] = device.roles, len(device.site.keys)
        [(state["failures"],)] = device.site.server.sql("SELECT coalesce(sum(failures), 0) FROM keys")
        for pin in tries:
            failure = device.attempt("login", pin=pin)
            state["login"] = failure.name if failure else pin
            if not failure:
                break
        return state


@pytest.fixture
def new_stage(new_device, new_site):
    with contextlib.ExitStack() as stack:
        device = new_device(new_site(is_direct=True))
        yield lambda command: stack.enter_context(contextlib.closing(AccountStage(device, command)))


@pytest.mark.parametrize("name", [sampled(name, is_sample=name == "change-pin") for name in COMMANDS])
def test_an_account_is_left_old_or_new(new_stage, name):
    new_stage(COMMANDS[name]).sweep(name)


def test_a_write_that_fails_after_its_rename_loses_no_pin(new_stage):
    new_stage(COMMANDS["change-pin"]).close_in(Fault.READ_ONLY)


@needs_root
def test_a_read_only_account_keeps_its_session_and_calls_a_wrong_pin_wrong(bound):
    mounts = read_only(bound.state_folder)
    assert "wrong PIN" in bound.run("login", under=mounts, check=False, pin=WRONG_PIN).stderr
    assert "has room" in bound.run("login", under=mounts, check=False, pin=PIN).stderr
    assert "has room" in bound.run("step-up", under=mounts, check=False, pin=PIN).stderr
    assert bound.level == "aal1"
