"""keystorectl prompter on a desktop: dunst on a private bus, and graphical pinentries under Xvfb."""

import contextlib
import json
import signal

import pytest

from support.bus import Reader, reader_at_seat
from support.client import refused
from support.desktop import NOTIFICATIONS, Desktop
from support.gates import BY_PASSCODE, BY_PRESENCE, PASSCODE, PendingSignature
from support.programs import DEADLINE, wait_until
from support.users import needs_root

pytest_plugins = ["support.bus", "support.desktop"]

QUESTION = "Allow the use of a key"
GTK = ("--pinentry", "pinentry-gtk-2")
# Enter presses Deny in both, and these keys lead from there to Allow.
ALLOW = {"pinentry-gtk-2": ("Right", "space"), "pinentry-qt": ("Tab", "space")}


@pytest.fixture
def key(file_daemon):
    return file_daemon.client.create("k", policy=BY_PRESENCE)


@pytest.fixture
def notified(desktop):
    """The desktop, with dunst and a prompter."""
    desktop.start_dunst()
    desktop.start_prompter(*GTK)
    return desktop


def assert_refused(call):
    with refused("AuthenticationFailed", reason="refused"):
        call.finish()


def test_allow_approves_and_deny_and_dismissal_refuse(notified, key):
    call = PendingSignature(notified.daemon, key, reason='<a href="x">R&D</a>\nKey: other.')
    shown = notified.next_notification()
    who, *rest = shown.body.split("\n")
    assert (shown.title, who.startswith("<b>"), who.endswith(" wants to sign data.")) == (f"{QUESTION}?", True, True)
    assert rest == [
        "Key: k. Approving covers this one request.",
        "In its own words: \"&lt;a href='x'&gt;R&amp;D&lt;/a&gt; Key: other.\"",
    ]
    notified.choose(shown, "Allow")
    call.finish()
    notified.wait_until_showing(0)

    call = PendingSignature(notified.daemon, key)
    notified.choose(notified.next_notification(), "Deny")
    assert_refused(call)
    notified.wait_until_showing(0)

    call = PendingSignature(notified.daemon, key)
    notified.next_notification()
    notified.click_notification(3)
    assert_refused(call)


def test_a_server_without_markup_gets_none(desktop, key):
    desktop.start_dunst(markup="no")
    desktop.start_prompter(*GTK)
    PendingSignature(desktop.daemon, key, reason="<i>R&D")
    body = desktop.next_notification().body
    assert "<" not in body and body.endswith('"\\u{3c}i>R&D"')


@pytest.mark.parametrize("cause", ["click", "closed", "server ends"])
def test_what_is_no_answer_leads_to_a_dialog(notified, key, cause):
    call = PendingSignature(notified.daemon, key)
    shown = notified.next_notification()
    if cause == "click":
        notified.click_notification(1)
    elif cause == "closed":
        notified.bus.call(*NOTIFICATIONS, "CloseNotification", "u", shown.id)
    else:
        notified.stop_server()
    notified.press(QUESTION, "Escape")
    assert_refused(call)


def test_only_the_server_can_say_allow_and_only_for_that_notification(desktop, key):
    desktop.start_dunst()
    prompter = desktop.start_prompter(*GTK)
    calls = [PendingSignature(desktop.daemon, key)]
    first = desktop.next_notification()
    calls.append(PendingSignature(desktop.daemon, key))
    second = desktop.next_notification()
    # They read alike but for the title, and dunst would merge two that are the same.
    desktop.wait_until_showing(2)
    desktop.bus.forge(prompter, *NOTIFICATIONS[1:], "ActionInvoked", "us", first.id, "allow")
    desktop.choose(second, "Allow")
    calls[1].finish()
    desktop.choose(first, "Deny")
    assert_refused(calls[0])


def test_a_notification_goes_with_its_prompt_and_with_the_prompter(desktop, key):
    desktop.start_dunst()
    prompter = desktop.start_prompter(*GTK)
    for end in [lambda call: call.client.close(), lambda _: prompter.send_signal(signal.SIGTERM)]:
        call = PendingSignature(desktop.daemon, key)
        desktop.wait_until_showing(1)
        end(call)
        desktop.wait_until_showing(0)
    assert prompter.wait(DEADLINE) == 0


def test_the_server_may_start_late_and_start_again(desktop, key):
    desktop.start_prompter(*GTK)
    call = PendingSignature(desktop.daemon, key)
    desktop.press(QUESTION, "Escape")
    assert_refused(call)
    for _ in range(2):
        desktop.start_dunst()
        call = PendingSignature(desktop.daemon, key)
        desktop.choose(desktop.next_notification(), "Allow")
        call.finish()
        desktop.stop_server()


def test_a_server_without_actions_is_not_asked(desktop, key):
    template = ("--template", "notification_daemon", "--parameters", json.dumps({"capabilities": "body"}))
    desktop.start_server("/usr/bin/python3", "-m", "dbusmock", "--session", *template)
    desktop.start_prompter(*GTK)
    call = PendingSignature(desktop.daemon, key)
    desktop.press(QUESTION, *ALLOW["pinentry-gtk-2"])
    call.finish()
    assert desktop.bus.call(*NOTIFICATIONS[:2], "org.freedesktop.DBus.Mock", "GetMethodCalls", "s", "Notify") == [[]]


@pytest.mark.parametrize("pinentry", ALLOW)
def test_a_stray_key_does_not_approve_in_a_dialog(desktop, key, pinentry):
    desktop.start_dunst()
    desktop.start_prompter("--pinentry", pinentry, "--no-notifications")
    for stray in ["Return", "space"]:
        call = PendingSignature(desktop.daemon, key)
        desktop.press(QUESTION, stray, typing="yay")
        assert_refused(call)
    call = PendingSignature(desktop.daemon, key)
    desktop.press(QUESTION, *ALLOW[pinentry])
    call.finish()
    assert desktop.notifications == []


def test_a_passcode_is_typed_in_a_window_that_hides_no_notification(desktop, key):
    """The system's pinentry is curses here, so the prompter has to find a graphical one."""
    client = desktop.daemon.client
    client.set_passcode(PASSCODE)
    programs = desktop.folder / "bin"
    programs.mkdir()
    for name, target in {
        "pinentry": "pinentry-curses",
        "pinentry-gtk-2": "pinentry-gtk-2",
        "setpriv": "setpriv",
    }.items():
        (programs / name).symlink_to(f"/usr/bin/{target}")
    desktop.start_dunst()
    desktop.start_prompter(PATH=str(programs))
    typed = PendingSignature(desktop.daemon, client.create("typed", policy=BY_PASSCODE))
    desktop.window(QUESTION)
    clicked = PendingSignature(desktop.daemon, key)
    desktop.choose(desktop.next_notification(), "Allow")
    clicked.finish()
    desktop.press(QUESTION, "Return", typing=PASSCODE.decode())
    typed.finish()


def test_a_broken_pinentry_is_reported_and_leaves_the_notification(desktop, key):
    desktop.start_dunst()
    desktop.start_prompter("--pinentry", "/bin/false")
    call = PendingSignature(desktop.daemon, key)
    desktop.next_notification()
    desktop.click_notification(1)
    report, again = sorted(
        [desktop.next_notification(), desktop.next_notification()], key=lambda n: QUESTION in n.title
    )
    assert "/bin/false" in report.body
    desktop.choose(again, "Allow")
    call.finish()


@needs_root
@pytest.mark.parametrize("backend", ["file"])
def test_a_finger_prompt_shows_each_mismatch_and_offers_the_passcode(stopped, bus):
    uid = Reader.USER.pw_uid
    reader = reader_at_seat(stopped, bus)
    client = stopped.start().connect(uid)
    client.set_passcode(PASSCODE)
    key = client.create("k", policy={"authentication": {"methods": ["fingerprint", "passcode"]}})
    with contextlib.closing(Desktop(stopped, uid)) as desktop:
        desktop.start().start_dunst()
        desktop.start_prompter(*GTK)
        call = PendingSignature(stopped, key, uid)
        first = desktop.next_notification()
        assert first.body.endswith("\nTouch the fingerprint reader.")
        for left in ["2 tries", "1 try"]:
            reader.touch("stranger")
            shown = desktop.next_notification()
            assert shown.id == first.id and f"That finger did not match. {left} left." in plain(shown)
        reader.touch("index")
        call.finish()
        desktop.wait_until_showing(0)

        call = PendingSignature(stopped, key, uid)
        desktop.choose(desktop.next_notification(), "Use passcode")
        desktop.press(QUESTION, "Return", typing=PASSCODE.decode())
        call.finish()

        call = PendingSignature(stopped, key, uid)
        desktop.next_notification()
        desktop.click_notification(1)
        desktop.window(QUESTION)
        reader.touch("index")
        call.finish()
        wait_until(lambda: not desktop.windows(QUESTION), "the dialog closes")


def plain(notification):
    return notification.body.replace("<b>", "").replace("</b>", "")
