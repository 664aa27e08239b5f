"""Choosing, changing, losing and recovering a PIN. Only the server can tell whether one is right."""

import hmac
import json

import pytest

from support.client import decode, refused
from support.devicebind import (
    FAILED,
    NEW_PIN,
    PIN,
    REFUSED,
    SUBMIT_LOGIN,
    USAGE,
    WRONG_PIN,
    nonce_node,
)
from support.proxy import Reply
from support.relay import Command

SOFTWARE = ["--attestation", "x509"]
# These depend on which keys earlier commands left in the chip.
CACHING = {Command.CONTEXT_LOAD, Command.START_AUTH_SESSION, Command.LOAD, Command.FLUSH_CONTEXT}


def assert_resealed(device, earlier):
    """The signing key is the same, all else is new, and the keystore can no longer open the earlier blob."""
    key = device.state["key"]
    assert (key["id"], key["alias"]) == (earlier["id"], earlier["alias"])
    assert [name for name in ["alias", "salt", "iv"] if key["pin"][name] == earlier["pin"][name]] == []
    with refused("KeyNotFound"):
        device.inner_layer(earlier)
    assert device.roles == ["pin", "session", "sign"]


def test_the_device_holds_nothing_to_test_a_pin_on(bound):
    key = bound.state["key"]
    blob = key["pin"]
    assert set(blob) == {"version", "alias", "salt", "iv", "memoryKiB", "passes", "lanes", "sealed"}
    assert (len(decode(blob["salt"])), len(decode(blob["iv"])), len(bound.inner_layer())) == (16, 16, 32)
    assert (blob["memoryKiB"] >= 65536, blob["passes"], blob["lanes"]) == (True, 3, 4)

    for alias, algorithm in [(key["alias"], "p256"), (blob["alias"], "aes256")]:
        held = bound.daemon.client.get(alias)
        assert (held["algorithm"], held["securityLevel"]) == (algorithm, "tpm")
        assert {name: value for name, value in held["policy"].items() if value} == {"accessibility": "whenUnlocked"}


def test_a_wrong_pin_takes_the_same_path_as_the_right_one(bound, site):
    """With the server's verdict withheld, the two logins differ in their proofs alone."""
    bound.assert_logs_in()
    observed, secrets = [], set()
    for pin in [PIN, WRONG_PIN]:
        earlier = len(bound.daemon.relay.exchanges)
        with site.proxy.intercepting(lambda _: Reply(503), SUBMIT_LOGIN), site.proxy.recording() as requests:
            result = bound.run("login", pin=pin, check=False)
        codes = [exchange.code for exchange in bound.daemon.relay.exchanges[earlier:]]
        chip = [code for code in codes if code not in CACHING]
        opening, submission = requests
        observed.append((result.returncode, result.stderr, chip, list(submission.json), bound.stored_files()))

        nonce = decode(json.loads(decode(nonce_node(opening.reply.json)["value"]))["nonce"])
        message = b"ory/deviceauthn/pin-proof/v1" + bound.key_id.encode() + nonce
        secret = bound.open_secret(pin)[1]
        assert decode(submission.json["pin_proof"]) == hmac.digest(secret, message, "sha256")
        secrets.add(secret)
    assert observed[0] == observed[1]
    assert len(secrets) == 2


def test_five_wrong_pins_lock_the_key_and_rotation_recovers_it(bound, site):
    assert bound.fails(REFUSED, "WrongPin", "login", pin=WRONG_PIN).parameters["tries"] == 1
    bound.assert_logs_in()
    for tries in range(1, 5):
        assert bound.fails(REFUSED, "WrongPin", "login", pin=WRONG_PIN).parameters["tries"] == tries
    words = bound.fails(REFUSED, "ProbablyLocked", "login", pin=WRONG_PIN).words
    assert "probably locked" in words and "rotate" in words
    assert site.keys[bound.key_id]["state"] == "locked"
    bound.fails(REFUSED, "ProbablyLocked", "login", pin=PIN)

    earlier = bound.state["key"]
    bound.sign_in().call("rotate", new_pin=NEW_PIN)
    assert_resealed(bound, earlier)
    assert bound.fails(REFUSED, "WrongPin", "login", pin=PIN).parameters["tries"] == 1
    bound.assert_logs_in(NEW_PIN)


@pytest.mark.parametrize("attempts", [2, 6])
def test_the_key_is_called_locked_when_this_server_locks_it(new_device, new_site, attempts):
    site = new_site(pin_max_attempts=attempts)
    device = new_device(site).sign_in()
    key_id = device.enroll()
    seen = [(device.attempt("login", pin=WRONG_PIN).name, site.keys[key_id]["state"]) for _ in range(attempts)]
    assert seen == [("WrongPin", "confirmed")] * (attempts - 1) + [("ProbablyLocked", "locked")]


def test_a_refused_rotation_keeps_the_old_pin(bound, site):
    earlier = bound.state["key"]
    site.server.sql("UPDATE sessions SET first_factor = first_factor - 7200")
    bound.fails(REFUSED, "SignInTooOld", "rotate", new_pin=NEW_PIN)
    assert (bound.state["key"], bound.roles) == (earlier, ["pin", "session", "sign"])
    bound.assert_logs_in()


def test_a_change_proves_the_old_pin_and_keeps_the_secret_which_rotation_replaces(bound):
    earlier, secret = bound.state["key"], bound.open_secret()[1]
    bound.fails(REFUSED, "WrongPin", "change-pin", pin=WRONG_PIN, new_pin=NEW_PIN)
    assert bound.state["key"]["pin"] == earlier["pin"]

    bound.call("logout")
    bound.call("change-pin", pin=PIN, new_pin=NEW_PIN)
    assert_resealed(bound, earlier)
    assert bound.open_secret(NEW_PIN)[1] == secret
    assert bound.fails(REFUSED, "WrongPin", "login", pin=PIN).parameters["tries"] == 1
    bound.assert_logs_in(NEW_PIN)

    assert "signin" in bound.fails(REFUSED, "SignInTooOld", "rotate", new_pin=NEW_PIN).words
    bound.sign_in().call("rotate", new_pin=NEW_PIN)
    assert bound.open_secret(NEW_PIN)[1] != secret


def test_an_offline_change_warns_and_cannot_notice_a_wrong_pin(bound, site):
    earlier = bound.state["key"]
    with site.proxy.recording() as requests:
        right = bound.run("change-pin", "--offline", pin=PIN, new_pin=NEW_PIN)
    assert requests == []
    assert "the old PIN is not checked" in right.stderr
    assert_resealed(bound, earlier)
    bound.assert_logs_in(NEW_PIN)

    wrong = bound.run("change-pin", "--offline", pin=WRONG_PIN, new_pin=PIN)
    assert (wrong.stdout, wrong.stderr) == (right.stdout, right.stderr)
    bound.fails(REFUSED, "WrongPin", "login", pin=PIN)
    bound.sign_in().call("rotate", new_pin=PIN)
    bound.assert_logs_in()


def test_a_weak_pin_is_refused_before_the_server_hears_of_it(device, site):
    weak = {
        "6 to 64 digits": ["49381", "4938172" * 10],
        "only the digits": ["49381a", "493 817"],
        "a repeat": ["000000", "474747", "583583"],
        "a run": ["123456", "876543"],
        "well-known": ["159753"],
        "a date": ["241289", "19840629"],
    }

    def assert_refuses(pins, *command, **secrets):
        before = device.stored_files(), device.roles
        with site.proxy.recording() as requests:
            for reason, pin in pins:
                assert reason in device.fails(USAGE, "UnacceptablePin", *command, new_pin=pin, **secrets).words
        assert (requests, (device.stored_files(), device.roles)) == ([], before)

    assert_refuses([(reason, pin) for reason, pins in weak.items() for pin in pins], "enroll")
    device.enroll()
    assert_refuses([("a run", "123456")], "rotate")
    assert_refuses([("a run", "123456")], "change-pin", pin=PIN)


def test_a_pin_reads_alike_however_it_was_saved(device):
    device.enroll(pin=b"\xef\xbb\xbf" + PIN.encode() + b"\r\n")
    device.assert_logs_in(PIN.encode())
    device.assert_logs_in(" ４９３８１７ ")


def test_a_pin_needs_a_tpm_unless_that_is_waived_loudly(new_site, new_device, file_daemon):
    site = new_site(insecure_allow_relaxed_attestation=True)
    device = new_device(site, file_daemon).sign_in()
    with site.proxy.recording() as requests:
        assert "--insecure-allow-software" in device.fails(FAILED, "NeedsTPM", "enroll", *SOFTWARE, pin=PIN).words
        device.fails(FAILED, "NeedsTPM", "enroll", pin=PIN)
        device.fails(FAILED, "NeedsTPM", "enroll", "--verification", "none")
    assert (requests, device.roles) == ([], ["session"])

    assert "WARNING" in device.run("enroll", *SOFTWARE, "--insecure-allow-software", pin=PIN).stderr
    assert "WARNING" in device.run("rotate", new_pin=NEW_PIN).stderr
    device.assert_logs_in(NEW_PIN)


def test_a_strict_server_refuses_a_software_key_and_none_is_left(site, new_device, file_daemon):
    device = new_device(site, file_daemon).sign_in()
    device.fails(REFUSED, "Refused", "enroll", *SOFTWARE, "--insecure-allow-software", pin=PIN)
    assert (site.keys, device.roles) == ({}, ["session"])
