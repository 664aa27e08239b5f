"""The chip's NV is scarce and shared: guards keep to a budget, fall back in the open, and give back what they took."""

import pytest

from support.client import refused
from support.gates import NEW_PASSCODE, PASSCODE, PIN, WHEN_UNLOCKED, WRONG, create_with_pin, outcome
from support.judges import assert_signs
from support.relay import Command, Response
from support.users import ALICE, BOB, needs_root


def pin_guard(client, alias, **options):
    return create_with_pin(client, alias, **options)["enforcedBy"]["pinAttempts"]


def passcode_guard(client, passcode=PASSCODE, **options):
    client.set_passcode(passcode, **options)
    return client.state(uid=options.get("uid"))["attemptsEnforcedBy"]


def assert_falls_back(client, *errors):
    with refused(*errors):
        client.set_passcode(PASSCODE, requireTPMGuard=True)
    with refused(*errors):
        create_with_pin(client, requireTPMGuard=True)
    assert (client.keys(), client.state()["hasPasscode"]) == ([], False)
    assert (passcode_guard(client), pin_guard(client, "key")) == ("daemon", "daemon")
    assert outcome(client.sign, "key", b"m", pin=WRONG) == "WrongPin"
    assert_signs(client, client.get("key"), pin=PIN)
    client.unlock(PASSCODE)


def test_the_file_backend_has_no_tpm_guard(file_daemon):
    assert_falls_back(file_daemon.client, "Unsupported")


def test_a_chip_without_pin_indices_falls_back_until_a_change_can_do_better(tpm_daemon):
    # TPM_RC_ATTRIBUTES, said of the second parameter.
    tpm_daemon.relay.fail(Command.NV_DEFINE_SPACE, Response.ATTRIBUTES | 0x240)
    assert_falls_back(tpm_daemon.client, "Unsupported")
    assert tpm_daemon.tpm.indices() == set()
    tpm_daemon.relay.restore()
    assert passcode_guard(tpm_daemon.restart().client, NEW_PASSCODE, current=PASSCODE) == "tpm"


def test_a_full_chip_falls_back_and_leaves_nothing_half_made(tpm_daemon):
    tpm, handle = tpm_daemon.tpm, 0x01000100
    for size in [2048, 256, 1]:
        while tpm.tool("nvdefine", hex(handle), "-s", size, check=False).returncode == 0:
            handle += 1
    others = tpm.indices()
    assert_falls_back(tpm_daemon.client, "Unsupported", "LimitExceeded")
    assert tpm_daemon.stop() == 0
    assert tpm_daemon.sql("SELECT * FROM guards") == []
    assert tpm.indices() == others


@pytest.mark.parametrize("command", [Command.NV_DEFINE_SPACE, Command.NV_WRITE, Command.CREATE])
def test_a_failing_chip_is_an_error_and_no_reason_for_a_weaker_guard(tpm_daemon, command):
    tpm_daemon.relay.fail(command, Response.FAILURE)
    with refused("BackendUnavailable"):
        tpm_daemon.client.set_passcode(PASSCODE)
    tpm_daemon.relay.restore()
    assert not tpm_daemon.restart().client.state()["hasPasscode"]
    assert tpm_daemon.tpm.indices() == set()


@needs_root
def test_pins_take_four_indices_for_a_user_and_half_of_the_budget(new_daemon):
    daemon = new_daemon("tpm").set_policy("[Keystore]\nMaxTPMGuards=10\n").start()
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    assert [pin_guard(alice, str(n)) for n in range(5)] == ["tpm"] * 4 + ["daemon"]
    assert [pin_guard(bob, str(n)) for n in range(2)] == ["tpm", "daemon"]
    assert outcome(pin_guard, bob, "strict", requireTPMGuard=True) == "LimitExceeded"
    assert passcode_guard(bob) == "tpm"
    assert len(daemon.tpm.indices()) == 6
    alice.delete("0")
    assert outcome(pin_guard, bob, "strict", requireTPMGuard=True) == "LimitExceeded"
    alice.delete("1")
    assert len(daemon.tpm.indices()) == 4
    assert pin_guard(bob, "strict", requireTPMGuard=True) == "tpm"


@needs_root
def test_one_index_is_kept_for_changing_a_passcode(new_daemon):
    daemon = new_daemon("tpm").set_policy("[Keystore]\nMaxTPMGuards=3\n").start()
    assert [passcode_guard(daemon.client, uid=uid) for uid in [ALICE, BOB]] == ["tpm"] * 2
    assert_falls_back(daemon.client, "LimitExceeded")
    for uid in [ALICE, BOB]:
        assert passcode_guard(daemon.client, NEW_PASSCODE, current=PASSCODE, uid=uid) == "tpm"
        assert len(daemon.tpm.indices()) == 2


def test_a_creation_that_fails_takes_no_index(tpm_daemon):
    tpm_daemon.client.create("key")
    assert outcome(create_with_pin, tpm_daemon.client) == "KeyExists"
    assert tpm_daemon.tpm.indices() == set()


def test_a_guard_whose_index_is_gone_is_named_and_a_passcode_can_be_recovered(tpm_daemon):
    client = tpm_daemon.client
    key, code = client.create("unlocked", policy=WHEN_UNLOCKED), client.set_passcode(PASSCODE)
    create_with_pin(client)
    client.lock()
    for index in tpm_daemon.tpm.indices():
        tpm_daemon.tpm.tool("nvundefine", hex(index))
    with refused("KeyInvalidated", reason="guardLost"):
        client.sign("key", b"m", pin=PIN)
    assert outcome(client.unlock, PASSCODE) == "PasscodeBlocked"
    assert passcode_guard(client, NEW_PASSCODE, recoveryCode=code) == "tpm"
    client.delete("key")
    tpm_daemon.restart().client.unlock(NEW_PASSCODE)
    assert_signs(tpm_daemon.client, key)
    assert len(tpm_daemon.tpm.indices()) == 1


@needs_root
def test_purges_free_our_indices_and_no_others(tpm_daemon):
    tpm, root, bob = tpm_daemon.tpm, tpm_daemon.client, tpm_daemon.connect(BOB)
    key = create_with_pin(bob)
    [taken] = tpm.indices()
    # Another program's indices lie on both sides of ours, where the next guard might have gone.
    others = {taken - 1, taken + 1}
    for index in others:
        tpm.tool("nvdefine", hex(index), "-s", 8)
    bob.set_passcode(PASSCODE)
    before = tpm.indices()
    alice = tpm_daemon.connect(ALICE)
    assert (passcode_guard(alice), pin_guard(alice, "key")) == ("tpm", "tpm")

    root.call("Purge", owner=f"uid:{ALICE}")
    assert tpm.indices() == before
    assert (alice.keys(), alice.state()["hasPasscode"]) == ([], False)
    assert_signs(bob, key, pin=PIN)
    for _ in range(2):
        root.call("Reset")
    assert tpm.indices() == before
    assert outcome(bob.call, "Purge", owner="set-aside") == "PermissionDenied"
    tpm_daemon.ctl("purge", "set-aside", "--yes")
    assert tpm.indices() == others
    assert not bob.state()["hasPasscode"]


@needs_root
@pytest.mark.parametrize("how", ["DeleteKey", "Purge", "Reset"])
def test_an_index_that_another_program_now_has_at_our_handle_is_left_alone(tpm_daemon, how):
    tpm = tpm_daemon.tpm
    create_with_pin(tpm_daemon.client)
    [index] = tpm.indices()
    tpm.tool("nvundefine", hex(index))
    tpm.tool("nvdefine", hex(index), "-s", 8)
    tpm_daemon.client.call(how, **{"DeleteKey": {"alias": "key"}, "Purge": {"owner": "uid:0"}, "Reset": {}}[how])
    tpm_daemon.client.call("Purge", owner="set-aside")
    assert tpm_daemon.restart().client.keys() == []
    assert tpm.indices() == {index}


@needs_root
def test_a_reset_can_be_undone_with_its_passcodes_and_pins(tpm_daemon):
    tpm_daemon.client.set_passcode(PASSCODE)
    key = create_with_pin(tpm_daemon.client)
    tpm_daemon.client.call("Reset")
    assert tpm_daemon.restart().stop() == 0
    [aside] = tpm_daemon.state.glob("set-aside-*")
    (tpm_daemon.state / "keystore.db-wal").unlink(missing_ok=True)
    for path in aside.iterdir():
        path.replace(tpm_daemon.state / path.name)
    tpm_daemon.start().client.unlock(PASSCODE)
    assert_signs(tpm_daemon.client, key, pin=PIN)


def test_a_successor_gets_a_guard_beyond_the_users_share(tpm_daemon):
    client = tpm_daemon.client
    assert [pin_guard(client, str(n)) for n in range(4)] == ["tpm"] * 3 + ["daemon"]
    assert pin_guard(client, "of a weak key", replaces="3") == "daemon"
    assert pin_guard(client, "successor", replaces="0") == "tpm"
    assert outcome(pin_guard, client, "another", replaces="1") == "Unsupported"


def test_nothing_is_sealed_to_a_key_whose_index_is_gone(tpm_daemon):
    create_with_pin(tpm_daemon.client, purpose="seal")
    assert tpm_daemon.client.seal("key", b"m")
    tpm_daemon.tpm.tool("nvundefine", hex(*tpm_daemon.tpm.indices()))
    with refused("KeyInvalidated", reason="guardLost"):
        tpm_daemon.client.seal("key", b"m")


def test_guards_work_under_an_owner_password_that_the_daemon_is_given(new_daemon):
    daemon = new_daemon("tpm")
    daemon.tpm.tool("changeauth", "-c", "owner", "the owner's password")
    daemon.set_credential("keystored.tpm-owner-auth", b"the owner's password")
    client = daemon.start().client
    assert pin_guard(client, "key") == "tpm"
    with refused("WrongPin", attemptsLeft=2):
        client.sign("key", b"m", pin=WRONG)
    client.delete("key")
    assert daemon.tpm.indices() == set()
    assert not any(b"the owner's password" in exchange.command for exchange in daemon.relay.exchanges)


def test_wrong_guesses_and_power_cuts_never_move_the_chips_own_lockout(tpm_daemon):
    client = tpm_daemon.client
    client.set_passcode(PASSCODE)
    create_with_pin(client, attempts=4)
    for spent in range(1, 5):
        with refused("WrongPin", attemptsLeft=4 - spent):
            client.sign("key", b"m", pin=WRONG)
        with refused("WrongPasscode", attemptsLeft=10 - spent):
            client.unlock(WRONG)
        tpm_daemon.tpm.power_cut()
        assert tpm_daemon.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0
    client.unlock(PASSCODE)


@needs_root
def test_a_purge_while_a_guard_is_being_made_leaks_no_index(tpm_daemon):
    maker, other = tpm_daemon.connect(ALICE), tpm_daemon.connect(BOB)
    other.create("key")
    # The chip is kept busy, so that the index is reserved and not yet defined when the purge comes.
    held = tpm_daemon.relay.hold(Command.SIGN)
    other.send("Sign", alias="key", message=b"m")
    held.wait()
    maker.send("CreateKey", alias="key", algorithm="p256", securityLevel="software", policy={"pinAttempts": 3}, pin=PIN)
    tpm_daemon.wait_until_blocked(maker)
    tpm_daemon.client.send("Purge", owner=f"uid:{ALICE}")
    tpm_daemon.wait_until_blocked(tpm_daemon.client)
    held.release()
    tpm_daemon.client.receive()
    with refused("BackendUnavailable"):
        maker.receive()
    assert tpm_daemon.tpm.indices() == set()
