"""Unlocking a vault by finger, through the real fprintd."""

import contextlib
import os
import pwd

import pytest

from support.bus import Bus, Logind, Polkit, Reader
from support.devicebind import FAILED, REFUSED, USAGE
from support.gates import PASSCODE
from support.programs import DEADLINE
from support.terminal import Terminal
from support.users import needs_root
from support.vault import FIELD, PASSWORD, PIN, RECORD, VALUE

pytestmark = needs_root

BY_FINGER = ["--factor", "fingerprint"]
ADD = ["factor", "add", "fingerprint"]


class OwnReader(Reader):
    USER = pwd.getpwuid(os.geteuid())


class Desk:
    """This user at their seat, with a passcode, a prompter and a vault that has every factor."""

    def __init__(self, daemon, bus, new_vault):
        daemon.bus_address = bus.start().address
        Logind(bus).log_in(OwnReader.USER.pw_uid, OwnReader.USER.pw_name)
        Polkit(bus).allow(*Reader.ACTIONS)
        self.reader = OwnReader(bus)
        self.reader.enrol("index")
        self.reader.serve_digests(daemon.prints_socket)
        self.vault = new_vault(daemon.start()).init_local().add_pin()
        self.vault.fails(FAILED, "PasscodeNotSet", *ADD, password=PASSWORD)
        daemon.client.set_passcode(PASSCODE)
        self.prompter = daemon.connect().watch_prompts()
        assert self.prompted(*ADD, password=PASSWORD) == 0, self.vault.remarks

    def prompted(self, *command, touches=("index",), **secrets):
        """A command's exit status, after its only prompt is answered by these touches, or cancelled if by none."""
        with self.vault.running(*command, **secrets) as process:
            prompt = self.prompter.receive()["prompt"]
            assert prompt["methods"] == ["fingerprint"]
            self.reader.wait_for_scan()
            for finger in touches:
                self.reader.touch(finger)
            if not touches:
                self.vault.daemon.client.answer(prompt)
            assert self.prompter.receive()["ended"] == prompt["id"]
            # A second prompt would keep it waiting.
            status = process.wait(DEADLINE)
        self.reader.wait_until_free()
        return status

    def unlock(self, *touches):
        return self.prompted("get", RECORD, FIELD, *BY_FINGER, touches=touches), self.vault.output


@pytest.fixture
def desk(new_daemon, new_vault, workspace):
    with contextlib.closing(Bus(workspace / "bus")) as bus:
        yield Desk(new_daemon("tpm"), bus, new_vault)


def test_each_unlock_takes_one_prompt_and_a_failed_one_removes_nothing(desk):
    before = desk.vault.status(), desk.vault.stored_files()
    assert desk.unlock("index") == (0, VALUE)
    assert desk.unlock() == (REFUSED, "")
    assert desk.unlock("stranger", "stranger", "stranger") == (REFUSED, "")
    assert (desk.vault.status(), desk.vault.stored_files()) == before
    assert desk.unlock("stranger", "index") == (0, VALUE)


def test_after_a_change_of_prints_the_next_password_offers_the_finger_again(desk):
    vault = desk.vault

    @contextlib.contextmanager
    def offered(answer):
        with Terminal(vault, "--dir", vault.path, "get", RECORD, FIELD, name="devicevault") as terminal:
            terminal.answer(b"assword", f"{PASSWORD}\r".encode())
            terminal.answer(b"Type 'add'", answer)
            yield
            assert (terminal.finish(), VALUE.encode() in terminal.screen) == (0, True)
        assert not vault.status()["offersFingerprint"]

    assert vault.run("list", password=PASSWORD).stderr == ""
    desk.reader.enrol("thumb", "left-thumb")
    assert "factor add fingerprint" in vault.run("list", password=PASSWORD).stderr
    with offered(b"add\r"):
        desk.prompter.receive()
        desk.reader.wait_for_scan()
        desk.reader.touch("thumb")
        desk.prompter.receive()
    desk.reader.wait_until_free()
    assert desk.unlock("thumb") == (0, VALUE)

    desk.reader.enrol("ring", "left-ring-finger")
    with offered(b"\r"):
        pass
    assert (list(vault.factors), len(vault.aliases)) == (["password", "pin", "recovery"], 2)


def test_a_fingerprint_takes_no_option_of_a_pins(copied_vault):
    for options in [["--allow-daemon-count"], copied_vault.secret_options(new_pin=PIN)]:
        failure = copied_vault.attempt(*ADD, *options, password=PASSWORD)
        assert (failure.status, options[0] in failure.words) == (USAGE, True)


def test_changed_prints_remove_that_factor_alone_until_the_password_adds_it_again(desk):
    vault = desk.vault
    desk.reader.enrol("thumb", "left-thumb")
    vault.fails(REFUSED, "FactorLost", "list", *BY_FINGER)
    vault.fails(REFUSED, "NoSuchFactor", "list", *BY_FINGER)
    assert (vault.state, vault.factors) == ("locked", {"password": 10, "pin": 3, "recovery": None})
    assert len(vault.aliases) == 2
    vault.assert_opens(pin=PIN)
    assert "factor add fingerprint" in vault.run("list", password=PASSWORD).stderr

    assert desk.prompted(*ADD, password=PASSWORD, touches=()) == REFUSED
    assert ("fingerprint" in vault.factors, len(vault.aliases)) == (False, 2)
    assert desk.prompted(*ADD, password=PASSWORD, touches=["thumb"]) == 0
    assert not vault.status()["offersFingerprint"]
    assert desk.unlock("thumb") == (0, VALUE)

    vault.call("rekey", password=PASSWORD)
    assert (list(vault.factors), len(vault.aliases)) == (["password", "recovery"], 1)
