"""Approval through the desktop's dialog."""

import os
import pwd
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.bus import Polkit
from support.client import decode, refused
from support.judges import verify
from support.programs import CHECKOUT, wait_until
from support.users import ALICE, needs_root

pytest_plugins = ["support.bus"]
pytestmark = needs_root

POLICY = {"authentication": {"methods": ["polkit"]}}


@pytest.fixture
def daemon(stopped, bus):
    bus.start()
    return stopped.start()


@pytest.fixture
def polkit(daemon, bus):
    return Polkit(bus).hold_questions()


@pytest.fixture
def alice(daemon):
    alice = daemon.connect(ALICE)
    assert alice.create("key", policy=POLICY)["enforcedBy"]["authentication"] == "daemon"
    return alice


def test_each_use_needs_its_own_approval(alice, polkit):
    alice.send("Sign", alias="key", message=b"first")
    polkit.answer(authorized=True)
    signature = decode(alice.receive()["signature"])
    verify(alice.get("key"), b"first", signature)

    alice.send("Sign", alias="key", message=b"second")
    polkit.answer(authorized=False)
    with refused("AuthenticationFailed", reason="refused"):
        alice.receive()


def test_approval_reaches_only_the_call_that_asked(daemon, alice, polkit):
    other = daemon.connect(ALICE)
    for count, client in enumerate((alice, other), start=1):
        client.send("Sign", alias="key", message=b"text")
        polkit.wait_for_questions(count)
    polkit.answer(authorized=True)
    assert alice.receive()["signature"]
    polkit.answer(details={"polkit.dismissed": "true"})
    with refused("AuthenticationFailed", reason="cancelled"):
        other.receive()


@pytest.mark.parametrize(
    "answer",
    [{"challenge": True}, {"authorized": True, "details": {"polkit.temporary_authorization_id": "tmpauthz1"}}],
    ids=["no agent", "retained"],
)
def test_answer_for_which_nobody_was_asked_is_no_approval(alice, polkit, answer):
    alice.send("Sign", alias="key", message=b"text")
    polkit.answer(**answer)
    with refused("AuthenticationRequired", methods=["polkit"]):
        alice.receive()


def test_question_names_the_process_and_keeps_the_callers_words_as_text(alice, polkit):
    alias = 'a"$(caller)'
    alice.create(alias, policy=POLICY)
    alice.send("Sign", alias=alias, message=b"text", reason='<b>$(key)" \ufffe')
    polkit.answer(authorized=True)
    assert alice.receive()["signature"]

    [(subject, action, details, flags, _)] = polkit.calls("CheckAuthorization")
    assert (action["data"], flags["data"]) == (Polkit.ACTION, 1)
    kind, process = subject["data"]
    pid = process["pid"]["data"]
    assert Path(f"/proc/{pid}/status").read_text().count(f"Uid:\t{ALICE}\t") == 1
    start = int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19])
    assert kind == "unix-process"
    assert process == {
        "pid": {"type": "u", "data": pid},
        "start-time": {"type": "t", "data": start},
        "uid": {"type": "i", "data": ALICE},
    }
    # polkit expands the message in one pass.
    shown = re.sub(r"\$\((.*?)\)", lambda name: details["data"][name[1]], details["data"]["polkit.message"])
    assert str(pid) in shown
    assert shown.endswith(r'asks to sign with your key "a\"$(caller)". It says: "\u{3c}b>$(key)\" \u{fffe}"')


@pytest.mark.parametrize("cause", ["hang-up", "lock"])
def test_dialog_is_withdrawn_when_the_call_ends(daemon, alice, polkit, cause):
    alice.send("Sign", alias="key", message=b"text")
    polkit.wait_for_questions()
    if cause == "hang-up":
        alice.close()
    else:
        daemon.client.lock(uid=ALICE)
        with refused("DeviceLocked"):
            alice.receive()
    [[withdrawn]] = wait_until(lambda: polkit.calls("CancelCheckAuthorization"), "the question is withdrawn")
    assert withdrawn == polkit.calls("CheckAuthorization")[0][4]


def test_polkit_that_is_absent_or_dies_cannot_ask(alice, bus):
    with refused("AuthenticationRequired"):
        alice.sign("key", b"text")
    polkit = Polkit(bus).hold_questions()
    alice.send("Sign", alias="key", message=b"text")
    polkit.wait_for_questions()
    polkit.stop()
    with refused("AuthenticationRequired"):
        alice.receive()


def test_root_is_never_waved_through(daemon, alice, bus):
    polkit = Polkit(bus)
    polkit.allow(Polkit.ACTION)
    with refused("Unsupported"):
        daemon.client.create("key", policy=POLICY)
    with refused("AuthenticationRequired"):
        daemon.client.sign("key", b"text", owner=f"uid:{ALICE}")
    assert not polkit.calls("CheckAuthorization")
    assert alice.sign("key", b"text")


def test_shipped_action_asks_the_user_every_time():
    [action] = ElementTree.parse(CHECKOUT / "policies/polkit/io.keystored.policy").findall("action")
    assert action.get("id") == Polkit.ACTION
    assert [default.text for default in action.find("defaults")] == ["auth_self"] * 3
    assert action.find("annotate[@key='org.freedesktop.policykit.owner']").text == "unix-user:keystored"


@pytest.fixture
def private(stopped, bus):
    """A daemon that runs as its user."""
    uid = pwd.getpwnam("nobody").pw_uid  # The bus refuses a uid without an account.
    os.chown(stopped.folder, uid, uid)
    stopped.executable = shutil.copy(stopped.executable, stopped.folder)
    bus.start()
    return stopped.start(user=uid, group=uid, extra_groups=[]).connect(uid)


@pytest.mark.parametrize("backend", ["file"])
def test_a_private_daemon_sends_no_details_and_makes_no_key_that_polkit_cannot_approve(private, bus):
    with refused("Unsupported"):
        private.create("key", policy=POLICY)
    polkit = Polkit(bus)
    # As polkit does for a caller that is neither root nor the action's owner.
    answer = "assert not args[2]\nret = (True, False, {})"
    polkit.mock("AddMethod", "sssss", polkit.interface, "CheckAuthorization", "(sa{sv})sa{ss}us", "(bba{ss})", answer)
    private.create("key", purpose="seal", policy=POLICY)
    assert private.unseal("key", private.seal("key", b"text")) == b"text"
