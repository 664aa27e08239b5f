"""The lock under real logind, Debian's PAM stack and polkit."""

import pytest

from beds.accounts import PASSWORD
from beds.host import wait_until

FOLLOW_LOGIN = "--login-password"
OTHER = "not the login password"


@pytest.fixture
def follower(alice):
    """A locked user whose passcode is their login password, with a key that needs them unlocked."""
    alice.set_passcode(PASSWORD, FOLLOW_LOGIN)
    alice.create("key", "--accessibility when-unlocked")
    alice.run("keystorectl lock")
    return alice


def change_password(account, current, new):
    with account.machine.terminal("passwd", *account.options) as terminal:
        terminal.answer("Current password:", current)
        terminal.answer("New password:", new)
        terminal.answer("Retype new password:", new)
        terminal.expect("password updated successfully")


def test_logind_locks_and_only_pam_unlocks(machine, follower, bob):
    login = follower.log_in()
    follower.unlock(PASSWORD)
    machine.run(f"loginctl lock-session {login}")
    follower.wait_for_lock(True)
    machine.run(f"loginctl unlock-session {login}")
    # logind's signals come in order, so once Bob is locked the daemon has had that one.
    bobs_login = bob.log_in()
    bob.wait_for_lock(False)
    machine.run(f"loginctl lock-session {bobs_login}")
    bob.wait_for_lock(True)
    assert follower.refusal("sign key key.pem") == "DeviceLocked"

    assert follower.authenticate(PASSWORD)
    follower.wait_for_lock(False)
    follower.assert_signs("key")

    machine.run(f"loginctl terminate-session {login}")
    follower.wait_for_lock(True)


def test_without_a_passcode_the_lock_follows_logind_both_ways(machine, alice):
    alice.create("key", "--accessibility when-unlocked")
    login = alice.log_in()
    machine.run(f"loginctl lock-session {login}")
    alice.wait_for_lock(True)
    assert alice.refusal("sign key key.pem") == "DeviceLocked"
    machine.run(f"loginctl unlock-session {login}")
    alice.wait_for_lock(False)
    alice.assert_signs("key")


def test_login_unlocks_after_the_daemon_has_restarted(machine, follower):
    machine.run("systemctl restart keystored.service")
    with machine.terminal(f"exec login {follower.name}") as terminal:
        terminal.answer("Password:", PASSWORD)
        terminal.expect(f"{follower.name}@")
        follower.wait_for_lock(False)
        follower.assert_signs("key")


def test_a_wrong_login_password_burns_no_attempt(follower):
    assert not follower.authenticate(OTHER)
    assert (follower.is_locked(), follower.attempts_left()) == (True, 10)
    assert follower.authenticate(PASSWORD)
    follower.wait_for_lock(False)
    assert follower.outcomes("unlock") == ["ok"]


def test_a_passcode_that_differs_from_the_password_burns_one_attempt_once(alice):
    alice.set_passcode(OTHER, FOLLOW_LOGIN)
    alice.run("keystorectl lock")
    assert alice.authenticate(PASSWORD)
    wait_until(lambda: alice.outcomes("unlock"), "the daemon has tried the password")
    for _ in range(3):
        assert alice.authenticate(PASSWORD)
    assert (alice.is_locked(), alice.attempts_left()) == (True, 9)
    alice.unlock(OTHER)
    assert alice.outcomes("unlock") == ["WrongPasscode", "ok"]


def test_pam_leaves_alone_a_user_who_has_not_opted_in(alice):
    alice.set_passcode(PASSWORD)
    alice.run("keystorectl lock")
    assert alice.authenticate(PASSWORD)
    assert (alice.is_locked(), alice.attempts_left()) == (True, 10)


def test_passwd_carries_the_passcode_along(follower):
    new = "staple 7 orchard Lantern"
    change_password(follower, PASSWORD, new)
    wait_until(lambda: follower.outcomes("setPasscode") == ["ok", "ok"], "the passcode has changed")
    follower.run("keystorectl lock")
    assert follower.authenticate(new)
    follower.wait_for_lock(False)
    follower.assert_signs("key")
    follower.run("keystorectl lock")
    assert follower.refusal("unlock --passcode-file -", stdin=PASSWORD) == "WrongPasscode"


def test_pam_gives_the_same_answers_while_the_keystore_is_off(machine, follower):
    machine.run("systemctl stop keystored.socket keystored.service")
    try:
        assert follower.authenticate(PASSWORD)
        assert not follower.authenticate(OTHER)
    finally:
        machine.run("systemctl start keystored.socket")


@pytest.mark.parametrize(("typed", "ending"), [(PASSWORD, "Verified OK"), (OTHER, "refused")])
def test_polkit_asks_through_pkttyagent(machine, alice, typed, ending):
    alice.create("key", "--authenticate polkit")
    assert alice.refusal("sign key key.pem") == "AuthenticationRequired"

    # The subshell becomes keystorectl once an agent serves its pid: pkttyagent closes descriptor 3 when it is ready.
    script = """
        mkfifo ready
        (cat ready; exec keystorectl sign key key.pem -o signature </dev/null) &
        signer=$!
        pkttyagent --process $signer --notify-fd 3 3>ready &
        wait $signer
        openssl dgst -sha256 -verify key.pem -signature signature key.pem
    """
    with machine.terminal(script, *alice.options) as terminal:
        terminal.expect('asks to sign with your key "key"')
        terminal.answer("Password:", typed)
        terminal.expect(ending)


def test_sudo_does_not_unlock(machine, follower):
    machine.run(f"usermod --append --groups sudo {follower.name}")
    assert follower.run("sudo --stdin --prompt= id -u", stdin=f"{PASSWORD}\n") == "0"
    assert (follower.is_locked(), follower.outcomes("unlock")) == (True, [])
