"""Screen locks, sleep and logouts, as logind reports them."""

import itertools
import os
import signal

import pytest

from support.bus import DRIVER, Logind
from support.client import refused
from support.programs import wait_until
from support.users import ALICE, BOB, needs_root

pytest_plugins = ["support.bus"]
pytestmark = needs_root

PASSCODE = b"correct horse"
_bystanders = itertools.count(43000)


@pytest.fixture
def logind(bus):
    return Logind(bus.start())


@pytest.fixture
def daemon(stopped, logind):
    return stopped.start()


def is_locked(daemon, uid=ALICE):
    return daemon.client.state(uid=uid)["locked"]


def locked_now(daemon, logind, uid=ALICE):
    """The state once the daemon has dealt with all that logind has said, which a bystander's login shows."""
    bystander = next(_bystanders)
    session = logind.log_in(bystander, LockedHint=True)
    wait_until(lambda: is_locked(daemon, bystander), "the daemon reads logind's sessions")
    logind.signal(session, "Unlock")
    wait_until(lambda: not is_locked(daemon, bystander), "the daemon handles logind's signals")
    return is_locked(daemon, uid)


def test_lock_signal_stops_one_users_keys_until_the_unlock_signal(daemon, logind):
    session = logind.log_in(ALICE)
    logind.log_in(BOB, Active=False)
    alice = daemon.connect(ALICE)
    alice.create("key", policy={"accessibility": "whenUnlocked"})
    assert alice.sign("key", b"before")

    logind.signal(session, "Lock")
    assert locked_now(daemon, logind) and not is_locked(daemon, BOB)
    with refused("DeviceLocked"):
        alice.sign("key", b"while locked")

    logind.signal(session, "Unlock")
    assert not locked_now(daemon, logind)
    assert alice.sign("key", b"after")


def test_state_follows_the_hint_both_ways(daemon, logind):
    session = logind.log_in(ALICE)
    for hint in (True, False, True):
        logind.change(session, LockedHint=hint)
        assert locked_now(daemon, logind) == hint


def test_lock_that_ends_before_the_daemon_runs_still_locks(daemon, logind):
    session = logind.log_in(ALICE)
    assert not locked_now(daemon, logind)
    daemon.connect(ALICE).set_passcode(PASSCODE)
    daemon.process.send_signal(signal.SIGSTOP)
    logind.change(session, LockedHint=True)
    logind.change(session, LockedHint=False)
    daemon.process.send_signal(signal.SIGCONT)
    assert locked_now(daemon, logind)


def test_screen_that_is_locked_at_start_locks_before_the_first_call(stopped, logind):
    logind.log_in(ALICE, LockedHint=True)
    logind.log_in(ALICE, Active=False)
    logind.log_in(BOB, Active=False)
    stopped.start()
    assert is_locked(stopped) and not is_locked(stopped, BOB)


def test_logind_cannot_unlock_a_user_with_a_passcode(daemon, logind):
    session = logind.log_in(ALICE)
    alice = daemon.connect(ALICE)
    alice.set_passcode(PASSCODE)
    logind.change(session, LockedHint=True)
    logind.change(session, LockedHint=False)
    logind.signal(session, "Unlock")
    logind.log_in(ALICE)
    assert locked_now(daemon, logind)
    alice.unlock(PASSCODE)
    assert not locked_now(daemon, logind)


def test_sleep_waits_until_everyone_is_locked_and_waking_unlocks_nobody(daemon, logind):
    logind.log_in(ALICE)
    daemon.connect(BOB).set_passcode(PASSCODE)
    for _ in range(2):
        wait_until(lambda: logind.inhibitors() == [("sleep", "delay")], "the daemon holds up sleep")
        assert not locked_now(daemon, logind) and not is_locked(daemon, BOB)
        logind.prepare_for_sleep(True)
        wait_until(lambda: not logind.inhibitors(), "the daemon lets the machine sleep")
        assert is_locked(daemon) and is_locked(daemon, BOB)
        logind.prepare_for_sleep(False)
        wait_until(logind.inhibitors, "the daemon has woken")
        assert is_locked(daemon) and is_locked(daemon, BOB)
        daemon.client.unlock(uid=ALICE)
        daemon.client.unlock(PASSCODE, uid=BOB)


@pytest.mark.parametrize("how", ["removed", "closing"])
def test_end_of_the_last_login_on_a_seat_locks(daemon, logind, how):
    sessions = [logind.log_in(ALICE), logind.log_in(ALICE, Active=False)]
    logind.log_in(ALICE, seat="")
    for session in sessions:
        assert not locked_now(daemon, logind)
        if how == "removed":
            logind.log_out(session)
        else:
            logind.change(session, State="closing")
    assert locked_now(daemon, logind)
    logind.log_in(ALICE)
    assert not locked_now(daemon, logind)


def test_leaving_only_a_locked_screen_behind_locks(daemon, logind):
    logind.signal(logind.log_in(ALICE), "Lock")
    assert locked_now(daemon, logind)
    console = logind.log_in(ALICE)
    assert not locked_now(daemon, logind)
    logind.log_out(console)
    assert locked_now(daemon, logind)


@pytest.mark.parametrize("kind", ["x11", "wayland"])
def test_a_remote_desktop_locks_as_a_local_one_does(daemon, logind, kind):
    session = logind.log_in(ALICE, seat="", Type=kind)
    for lock in [lambda: logind.change(session, LockedHint=True), lambda: logind.signal(session, "Lock")]:
        assert not locked_now(daemon, logind)
        lock()
        assert locked_now(daemon, logind)
        logind.signal(session, "Unlock")
    logind.log_out(session)
    assert locked_now(daemon, logind)


def test_a_restart_of_logind_which_forgets_the_hint_unlocks_nobody(daemon, logind, bus):
    logind.log_in(ALICE, LockedHint=True)
    assert locked_now(daemon, logind)
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    logind.stop()
    logind = Logind(bus)
    session = logind.log_in(ALICE)
    daemon.process.send_signal(signal.SIGCONT)
    assert locked_now(daemon, logind)
    logind.signal(session, "Unlock")
    assert not locked_now(daemon, logind)


@pytest.mark.parametrize("kind", [{"seat": ""}, {"Class": "greeter"}], ids=["ssh", "greeter"])
def test_other_sessions_neither_lock_nor_unlock(daemon, logind, kind):
    for locked in (False, True):
        if locked:
            daemon.client.lock(uid=ALICE)
        session = logind.log_in(ALICE, **kind)
        logind.signal(session, "Unlock" if locked else "Lock")
        logind.change(session, LockedHint=not locked)
        assert locked_now(daemon, logind) == locked
        logind.log_out(session)
        assert locked_now(daemon, logind) == locked


def test_signals_from_a_stranger_are_ignored(daemon, logind, bus):
    session = logind.log_in(ALICE)
    assert not locked_now(daemon, logind)
    bus.forge(daemon.process, session, Logind.SESSION, "Lock")
    bus.forge(daemon.process, Logind.path, Logind.interface, "PrepareForSleep", "b", "true")
    bus.forge(daemon.process, *DRIVER[1:], "NameOwnerChanged", "sss", Logind.name, ":1.1", "")
    assert not locked_now(daemon, logind) and logind.inhibitors()

    logind.signal(session, "Lock")
    bus.forge(daemon.process, session, Logind.SESSION, "Unlock")
    assert locked_now(daemon, logind)


def test_bus_is_picked_up_when_it_comes_and_when_it_comes_back(stopped, bus):
    daemon = stopped.start()
    assert not is_locked(daemon)
    assert "until logind can be reached" in daemon.log

    logind = Logind(bus.start())
    logind.log_in(ALICE, LockedHint=True)
    logind.log_in(BOB, Active=False)
    assert locked_now(daemon, logind) and not is_locked(daemon, BOB)
    daemon.client.unlock(uid=ALICE)

    # The daemon sees nothing of the time in which Bob logs out, and Alice's screen stays as it was.
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    bus.close()
    logind = Logind(bus.start())
    logind.log_in(ALICE, LockedHint=True)
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(logind.inhibitors, "the daemon holds up sleep again")
    assert not locked_now(daemon, logind) and is_locked(daemon, BOB)


def test_logind_is_picked_up_when_it_restarts(daemon, logind, bus):
    logind.stop()
    logind = Logind(bus)
    wait_until(logind.inhibitors, "the daemon holds up sleep again")
    session = logind.log_in(ALICE)
    assert not locked_now(daemon, logind)
    logind.signal(session, "Lock")
    assert locked_now(daemon, logind)
