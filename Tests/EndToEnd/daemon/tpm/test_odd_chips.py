"""Chips that lack commands, refuse what they list, or have firmware with known faults."""

import json
import os

import pytest
from cryptography.hazmat.primitives import hashes

from support.client import USER, refused
from support.endorsed import CHALLENGE, SCOPE
from support.gates import NEW_PASSCODE, PASSCODE, PIN, WRONG, create_with_pin, outcome
from support.judges import assert_signs, verify
from support.odd_chips import lacking, pose_as
from support.relay import HEADER, Command, Response, failure

LACKS = {
    Command.TEST_PARMS: ("TestParms", {"rsa3072"}),
    Command.POLICY_SIGNED: ("PolicySigned", {"guard"}),
    Command.LOAD_EXTERNAL: ("LoadExternal", {"guard"}),
    Command.POLICY_SECRET: ("PolicySecret", {"guard"}),
    Command.NV_DEFINE_SPACE: ("NV_DefineSpace", {"guard"}),
    Command.HMAC: ("HMAC", {"aes256"}),
    Command.RSA_DECRYPT: ("RSA_Decrypt", {"rsa2048", "rsa3072"}),
}
# Said of the second parameter.
SCHEME, ATTRIBUTES = 0x092 | 0x240, Response.ATTRIBUTES | 0x240
# How an RSA template with SHA-256 begins: with the attribute sign alone, and with sign and decrypt.
RSA_THAT_SIGNS, RSA_FOR_BOTH = bytes.fromhex("0001000b0004"), bytes.fromhex("0001000b0006")


def assert_refused_by_name(name, call, *arguments, **options):
    with refused("Unsupported") as caught:
        call(*arguments, **options)
    assert name in caught.value.parameters["what"]


def assert_works(client, key):
    if key["algorithm"] == "aes256":
        assert client.unseal(key["alias"], client.seal(key["alias"], b"secret")) == b"secret"
    else:
        assert_signs(client, key)


def assert_the_daemon_counts(daemon, cause):
    client = daemon.client
    assert_refused_by_name(cause, client.set_passcode, PASSCODE, requireTPMGuard=True)
    assert_refused_by_name(cause, create_with_pin, client, "strict", requireTPMGuard=True)
    client.set_passcode(PASSCODE)
    assert client.state()["attemptsEnforcedBy"] == "daemon"
    client.lock()
    assert outcome(client.unlock, WRONG) == "WrongPasscode"
    client.unlock(PASSCODE)
    assert cause in daemon.log
    assert cause in client.status()["tpm"]["shortcomings"][-1]
    assert daemon.tpm.indices() == set()


@pytest.mark.parametrize("command", LACKS, ids=lambda command: command.name)
def test_a_chip_without_a_command_makes_every_key_and_says_what_it_does_not_hold(new_daemon, command):
    name, weakened = LACKS[command]
    daemon = lacking(new_daemon("tpm"), command).start()
    client = daemon.client
    for algorithm in ["p256", "rsa2048", "rsa3072", "aes256"]:
        key = client.create(algorithm, algorithm)
        assert key["securityLevel"] == ("software" if algorithm in weakened else "tpm")
        assert client.status()["algorithms"][algorithm][0] == key["securityLevel"]
        assert_works(client, key)
        if algorithm in weakened:
            assert_refused_by_name(name, client.create, "strict", algorithm, securityLevel="tpm")
    if "guard" in weakened:
        assert_the_daemon_counts(daemon, name)
        assert name in daemon.ctl("status", text=True).stdout
    else:
        client.set_passcode(PASSCODE, requireTPMGuard=True)
    assert client.status().get("problem") is None
    assert command not in [exchange.code for exchange in daemon.relay.exchanges]


def test_a_policy_that_demands_the_tpm_is_not_weakened(new_daemon):
    daemon = lacking(new_daemon("tpm"), Command.HMAC).set_policy("[Keystore]\nRequireSecurityLevel=tpm\n").start()
    assert outcome(daemon.client.create, "key", "aes256") == "PermissionDenied"


def test_keys_that_are_in_the_chip_already_work_by_other_commands(tpm_daemon):
    client = tpm_daemon.client
    rsa = client.create("rsa", "rsa2048")
    client.create("box", "aes256")
    client.create("mac", "hmacSha256")
    sealed, macs = client.seal("box", b"secret"), [client.sign("mac", message) for message in [b"", b"m"]]

    client = lacking(tpm_daemon, *LACKS).restart().client
    assert_signs(client, rsa)
    assert client.unseal("box", sealed) == b"secret"
    assert [client.sign("mac", message) for message in [b"", b"m"]] == macs


def test_a_list_that_comes_in_parts_is_read_whole(new_daemon):
    whole = new_daemon("tpm").start().client.status()
    daemon = new_daemon("tpm")
    daemon.relay.rewrite(Command.GET_CAPABILITY, command=lambda asked: asked[:-4] + (1).to_bytes(4))
    assert daemon.start().client.status() == whole


def test_a_passing_failure_is_not_taken_for_a_size_that_the_chip_lacks(new_daemon):
    daemon, asked = new_daemon("tpm"), set()

    def fail_the_first_time(command):
        is_first = command not in asked
        asked.add(command)
        return failure(Response.FAILURE) if is_first else daemon.relay.forward(command)

    daemon.relay.intercept(Command.TEST_PARMS, fail_the_first_time)
    assert daemon.start().client.create("key", "rsa2048")["securityLevel"] == "tpm"
    assert asked


@pytest.mark.parametrize("policy", [{}, {"pcrs": [7]}], ids=["plain", "pcrs"])
def test_rsa_signs_on_a_chip_that_refuses_the_bare_operation(tpm_daemon, policy):
    tpm_daemon.tpm.measure()
    client, refusals = tpm_daemon.client, tpm_daemon.relay.fail(Command.RSA_DECRYPT, SCHEME)
    key = client.create("key", "rsa2048", policy=policy)
    assert key["securityLevel"] == "tpm"
    for name, algorithm in {"sha256": hashes.SHA256, "sha384": hashes.SHA384, "sha512": hashes.SHA512}.items():
        for padding in ["pkcs1", "pss"]:
            verify(key, b"m", client.sign("key", b"m", hash=name, padding=padding), algorithm, pss=padding == "pss")
    assert refusals.hits == 1

    tpm_daemon.relay.fail(Command.SIGN, 0x083 | 0x240)
    assert_refused_by_name("sha512", client.sign, "key", b"m", hash="sha512")


def test_rsa_signs_on_a_chip_that_refuses_a_key_that_also_decrypts(tpm_daemon):
    relay = tpm_daemon.relay
    relay.intercept(Command.CREATE, lambda sent: failure(ATTRIBUTES) if RSA_FOR_BOTH in sent else relay.forward(sent))
    key = tpm_daemon.client.create("key", "rsa2048")
    assert key["securityLevel"] == "tpm"
    assert_signs(tpm_daemon.client, key)
    assert Command.RSA_DECRYPT not in [exchange.code for exchange in relay.exchanges]


def test_a_refused_session_costs_no_rsa_key_its_use_for_decrypting(tpm_daemon):
    client, relay = tpm_daemon.client, tpm_daemon.relay
    # Making a gated key closes the connection, so the next key needs a new session.
    create_with_pin(client, "gated")
    refusal = relay.fail(Command.START_AUTH_SESSION, ATTRIBUTES, times=1)
    outcome(client.create, "first", "rsa2048")
    assert refusal.hits == 1
    client.create("second", "rsa2048")
    assert not [exchange for exchange in relay.exchanges if RSA_THAT_SIGNS in exchange.command]


def never_opens(relay):
    relay.fail(Command.POLICY_SECRET, Response.FAILURE)


def takes_every_guess_for_wrong(relay):
    relay.fail(Command.POLICY_SECRET, 0x9A2)


def does_not_count(relay):
    """The wrong guess is refused before it reaches the count."""
    relay.intercept(Command.POLICY_SECRET, relay.forward, times=1)
    relay.fail(Command.POLICY_SECRET, 0x9A2, times=1)


def has_no_limit(relay):
    """The count is right, and the chip goes on testing guesses."""
    relay.intercept(Command.POLICY_SECRET, relay.forward, times=2)
    relay.fail(Command.POLICY_SECRET, 0x9A2, times=1)


@pytest.mark.parametrize("flaw", [never_opens, takes_every_guess_for_wrong, does_not_count, has_no_limit])
def test_a_guard_that_fails_its_trial_never_holds_anything(tpm_daemon, flaw):
    flaw(tpm_daemon.relay)
    assert_the_daemon_counts(tpm_daemon, "trial")


def test_two_unrelated_failures_do_not_fail_the_trial(tpm_daemon):
    client, relay = tpm_daemon.client, tpm_daemon.relay
    rules = [relay.fail(command, Response.FAILURE, times=1) for command in (Command.LOAD, Command.POLICY_SECRET)]
    assert outcome(client.set_passcode, PASSCODE) == "BackendUnavailable"
    assert [rule.hits for rule in rules] == [1, 1]
    client.set_passcode(PASSCODE)
    assert client.state()["attemptsEnforcedBy"] == "tpm"


def test_a_refused_session_is_not_blamed_on_the_store_or_on_the_guard(tpm_daemon):
    tpm_daemon.relay.fail(Command.START_AUTH_SESSION, ATTRIBUTES)
    assert outcome(tpm_daemon.client.set_passcode, PASSCODE, requireTPMGuard=True) == "BackendUnavailable"
    problem = tpm_daemon.restart().client.status()["problem"]
    assert "StartAuthSession" in problem
    assert "damaged" not in problem


@pytest.mark.parametrize(
    ("command", "response", "cause"),
    [(Command.NV_DEFINE_SPACE, ATTRIBUTES, "no index that counts"), (Command.NV_WRITE, 0x99D, "NV_Write")],
)
def test_a_chip_that_lists_what_a_guard_needs_and_refuses_it_takes_a_passcode(tpm_daemon, command, response, cause):
    tpm_daemon.relay.fail(command, response)
    assert_the_daemon_counts(tpm_daemon, cause)


@pytest.mark.parametrize(("flaw", "expected"), [(never_opens, "Unsupported"), (does_not_count, "ok")])
def test_only_a_chip_that_does_not_count_lets_a_count_leave_it(tpm_daemon, flaw, expected):
    tpm_daemon.client.set_passcode(PASSCODE)
    flaw(tpm_daemon.restart().relay)
    assert create_with_pin(tpm_daemon.client)["enforcedBy"]["pinAttempts"] == "daemon"
    tpm_daemon.relay.restore()
    assert outcome(tpm_daemon.client.set_passcode, NEW_PASSCODE, current=PASSCODE) == expected


def test_a_trial_index_that_is_deleted_says_nothing_of_the_chip(tpm_daemon):
    def delete_first(command):
        tpm_daemon.tpm.tool("nvundefine", hex(*tpm_daemon.tpm.indices()))
        return tpm_daemon.relay.forward(command)

    tpm_daemon.relay.intercept(Command.UNSEAL, delete_first, times=1)
    assert outcome(tpm_daemon.client.set_passcode, PASSCODE) == "BackendUnavailable"
    tpm_daemon.client.set_passcode(PASSCODE, requireTPMGuard=True)


def test_the_trial_runs_once_and_costs_the_real_guard_no_attempt(tpm_daemon):
    def guesses():
        return [exchange.succeeded for exchange in tpm_daemon.relay.exchanges if exchange.code == Command.POLICY_SECRET]

    keys = [create_with_pin(tpm_daemon.client, alias, attempts=1) for alias in "ab"]
    assert guesses() == [True, False, False]
    assert len(tpm_daemon.tpm.indices()) == 2
    for key in keys:
        assert_signs(tpm_daemon.client, key, pin=PIN)


@pytest.mark.parametrize("firmware", [("IFX", 7, 40), ("STM ", 73, 4), ("STM ", 73, 20)], ids=str)
def test_no_guard_is_tried_on_firmware_that_hangs_or_stops(new_daemon, firmware):
    daemon = pose_as(new_daemon("tpm"), *firmware).start()
    assert_the_daemon_counts(daemon, "firmware")
    daemon.ctl("doctor", "--chip")
    assert Command.NV_DEFINE_SPACE not in [exchange.code for exchange in daemon.relay.exchanges]


def test_a_passcode_whose_guard_cannot_open_is_recovered(tpm_daemon):
    code = tpm_daemon.client.set_passcode(PASSCODE, isLoginPassword=True)
    client = pose_as(tpm_daemon, "IFX", 7, 40).restart().client
    assert "passcode recover" in client.status()["problem"]
    with tpm_daemon.relay.recording() as exchanges:
        assert outcome(client.call, f"{USER}.OfferLoginPassword", password=PASSCODE) == "BackendUnavailable"
        assert client.state()["attemptsLeft"] == 10
        client.set_passcode(NEW_PASSCODE, recoveryCode=code)
    assert Command.POLICY_SECRET not in [exchange.code for exchange in exchanges]
    assert (client.state()["attemptsEnforcedBy"], client.status().get("problem")) == ("daemon", None)
    assert tpm_daemon.tpm.indices() == set()


def test_a_guard_that_opens_is_not_given_up_because_no_new_one_can_be_made(tpm_daemon):
    tpm_daemon.client.set_passcode(PASSCODE)
    client = pose_as(tpm_daemon, "STM ", 73, 20).restart().client
    client.unlock(PASSCODE)
    assert_refused_by_name("MaxTPMGuards", client.set_passcode, NEW_PASSCODE, current=PASSCODE)


@pytest.mark.parametrize(
    ("firmware", "flaw", "weak", "sound"),
    [(("IFX", 7, 61), "ROCA", "rsa2048", "p256"), (("INTC", 303, 12), "TPM-FAIL", "p256", "rsa2048")],
    ids=["ROCA", "TPM-FAIL"],
)
def test_firmware_that_gives_keys_away_gets_no_new_ones_and_the_old_are_named(enrolled, firmware, flaw, weak, sound):
    old = [enrolled.client.create("exposed", weak), enrolled.client.create("safe", sound)]
    enrolled.client.create("never signs", purpose="seal")
    client = pose_as(enrolled, *firmware).restart().client

    assert [client.create(f"new-{each}", each)["securityLevel"] for each in (weak, sound)] == ["software", "tpm"]
    assert_refused_by_name(flaw, client.create, "strict", weak, securityLevel="tpm")
    for key in old:
        assert_signs(client, key)
    assert [key["alias"] for key in client.keys() if flaw in key.get("weakness", "")] == ["exposed"]
    assert outcome(client.attest_tpm, "exposed", CHALLENGE, SCOPE) == "Unsupported"

    doctor = enrolled.ctl("doctor", "--json", check=False)
    [fault] = [check["detail"] for check in json.loads(doctor.stdout)["checks"] if check["result"] == "fault"]
    assert (doctor.returncode, "'exposed'" in fault, flaw in fault) == (1, True, True)
    shown = enrolled.ctl("show", "exposed", text=True).stdout
    assert (flaw in shown, "cannot be copied" in shown) == (True, False)


@pytest.mark.parametrize("forgets", [False, True], ids=["debian-12", "debian-13"])
def test_a_failed_swap_is_tried_again_and_never_blamed_on_the_firmware_settings(tpm_daemon, forgets):
    tpm_daemon.manager.forgets_lost_sessions = forgets
    client = tpm_daemon.client
    key = client.create("key")
    assert_signs(client, key)
    tpm_daemon.manager.failing_swaps = 1
    assert_signs(client, key)

    tpm_daemon.manager.failing_swaps = 2
    with refused("BackendUnavailable") as caught:
        client.sign("key", b"m")
    reason = caught.value.parameters["reason"]
    assert ("Another program" in reason, "firmware" in reason) == (True, False)
    assert_signs(client, key)


def test_a_session_that_is_not_sound_spends_no_attempt(tpm_daemon):
    client = tpm_daemon.client
    client.set_passcode(PASSCODE)

    def spoil_nonce(response):
        at = HEADER.size + 8
        return response[:at] + os.urandom(8) + response[at + 8 :]

    tpm_daemon.relay.rewrite(Command.START_AUTH_SESSION, response=spoil_nonce)
    assert outcome(client.unlock, PASSCODE) == "BackendUnavailable"
    tpm_daemon.relay.restore()
    with refused("WrongPasscode", attemptsLeft=9):
        client.unlock(WRONG)


def test_a_guard_is_not_lost_for_being_absent_from_another_chip(tpm_daemon, workspace):
    key = create_with_pin(tpm_daemon.client)
    tpm_daemon.tpm.power_off()
    (workspace / "own").mkdir()
    for state in tpm_daemon.tpm.folder.glob("tpm2-*"):
        state.rename(workspace / "own" / state.name)
    tpm_daemon.tpm.power_on()
    assert outcome(tpm_daemon.client.sign, "key", b"m", pin=PIN) == "BackendUnavailable"
    tpm_daemon.tpm.replace(workspace / "own")
    assert_signs(tpm_daemon.restart().client, key, pin=PIN)


@pytest.mark.long
def test_a_command_that_is_never_answered_does_not_hang_the_daemon_for_good(tpm_daemon):
    key = tpm_daemon.client.create("key")
    # Older kernels do this after a failed swap.
    silence = tpm_daemon.relay.intercept(Command.SIGN, lambda _: None, times=1)
    tpm_daemon.client.socket.settimeout(400)
    assert_signs(tpm_daemon.client, key)
    assert silence.hits == 1


@pytest.mark.long
def test_an_rsa_key_may_take_more_than_two_minutes(tpm_daemon):
    slow = tpm_daemon.relay.delay(Command.CREATE, 135)
    tpm_daemon.client.socket.settimeout(400)
    assert_signs(tpm_daemon.client, tpm_daemon.client.create("key", "rsa2048"))
    assert slow.hits == 1
