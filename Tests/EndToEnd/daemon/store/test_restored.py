"""What an older copy of the state folder brings back: whatever the daemon counts, and nothing that a TPM guards."""

import pytest

from support.client import refused
from support.gates import NEW_PASSCODE, NO_DELAYS, PASSCODE, PIN, WHEN_UNLOCKED, WRONG, create_with_pin, outcome
from support.judges import assert_signs


def back_up(daemon):
    assert daemon.stop() == 0
    files = daemon.stored_files()
    daemon.start()
    return files


def roll_back(daemon, files):
    assert daemon.stop() == 0
    return daemon.restore(files).start().client


def test_on_a_tpm_it_buys_no_pin_guess(tpm_daemon):
    create_with_pin(tpm_daemon.client)
    backup = back_up(tpm_daemon)
    for left in [2, 1, 0]:
        with refused("WrongPin", attemptsLeft=left):
            roll_back(tpm_daemon, backup).sign("key", b"m", pin=WRONG)
    # The last wrong guess frees the index.
    with refused("KeyInvalidated", reason="guardLost"):
        roll_back(tpm_daemon, backup).sign("key", b"m", pin=PIN)


def test_on_a_tpm_it_buys_no_passcode_guess(new_daemon):
    daemon = new_daemon("tpm").set_policy(NO_DELAYS).start()
    daemon.client.set_passcode(PASSCODE)
    backup = back_up(daemon)
    for _ in range(2):
        assert [outcome(daemon.client.unlock, WRONG) for _ in range(5)] == ["WrongPasscode"] * 5
        roll_back(daemon, backup)
    assert outcome(daemon.client.unlock, PASSCODE) == "PasscodeBlocked"


@pytest.mark.parametrize("changes", [1, 2])
def test_on_a_tpm_it_revives_no_old_passcode_and_the_recovery_code_opens_it(tpm_daemon, changes):
    key, code = tpm_daemon.client.create("key", policy=WHEN_UNLOCKED), tpm_daemon.client.set_passcode(PASSCODE)
    backup = back_up(tpm_daemon)
    # The second change may put a new index at the first one's handle.
    for current in [PASSCODE, NEW_PASSCODE][:changes]:
        tpm_daemon.client.set_passcode(NEW_PASSCODE, current=current)
    client = roll_back(tpm_daemon, backup)
    assert [outcome(client.unlock, passcode) for passcode in [PASSCODE, NEW_PASSCODE]] == ["PasscodeBlocked"] * 2
    assert outcome(client.sign, "key", b"m") == "DeviceLocked"
    client.set_passcode(NEW_PASSCODE, recoveryCode=code)
    assert_signs(client, key)


def test_on_a_tpm_it_revives_no_deleted_key_that_had_a_pin(tpm_daemon):
    create_with_pin(tpm_daemon.client)
    backup = back_up(tpm_daemon)
    tpm_daemon.client.delete("key")
    create_with_pin(tpm_daemon.client)
    with refused("KeyInvalidated", reason="guardLost"):
        roll_back(tpm_daemon, backup).sign("key", b"m", pin=PIN)


def test_without_a_tpm_it_revives_guesses_and_the_old_passcode_as_documented(file_daemon):
    key = create_with_pin(file_daemon.client, attempts=1)
    file_daemon.client.set_passcode(PASSCODE)
    backup = back_up(file_daemon)
    file_daemon.client.set_passcode(NEW_PASSCODE, current=PASSCODE)
    assert [outcome(file_daemon.client.sign, "key", b"m", pin=pin) for pin in [WRONG, PIN]] == [
        "WrongPin",
        "KeyInvalidated",
    ]
    client = roll_back(file_daemon, backup)
    client.unlock(PASSCODE)
    assert_signs(client, key, pin=PIN)


def test_it_revives_uses_as_documented(daemon):
    key = daemon.client.create("key", policy={"maxUses": 1})
    backup = back_up(daemon)
    assert [outcome(daemon.client.sign, "key", b"m") for _ in range(2)] == ["ok", "KeyUsedUp"]
    assert_signs(roll_back(daemon, backup), key)
