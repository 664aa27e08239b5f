"""notBefore, notAfter, maxUses and pcrs."""

import time

import pytest

from support.client import refused
from support.gates import PASSCODE, PIN, WHEN_UNLOCKED, WRONG, outcome
from support.judges import as_unused, assert_signs
from support.programs import wait_until
from support.store import StolenStore
from support.users import needs_root

DAY = 86_400


def test_a_key_serves_only_between_its_dates(client):
    now = int(time.time())
    policy = {"notBefore": now - DAY, "notAfter": now + DAY}
    key = client.create("current", policy=policy)
    assert policy.items() <= key["policy"].items()
    assert key["enforcedBy"] == {"accessibility": "daemon", "notBefore": "daemon", "notAfter": "daemon"}
    assert_signs(client, key)
    for alias, policy in [("early", {"notBefore": now + DAY}), ("late", {"notAfter": now - DAY})]:
        client.create(alias, policy=policy)
        with refused("KeyNotValidNow", alias=alias):
            client.sign(alias, b"m")


def test_dates_are_checked_at_each_use(file_daemon):
    client, soon = file_daemon.client, int(time.time()) + 1
    client.create("ending", policy={"notAfter": soon})
    client.create("starting", policy={"notBefore": soon})
    wait_until(
        lambda: [outcome(client.sign, alias, b"m") for alias in ["ending", "starting"]] == ["KeyNotValidNow", "ok"],
        "one key ends and the other starts",
    )
    assert time.time() >= soon


def test_uses_are_counted_across_a_kill(daemon):
    key = daemon.client.create("key", policy={"maxUses": 2})
    assert (key["usesLeft"], key["enforcedBy"]) == (2, {"accessibility": "daemon", "maxUses": "daemon"})
    for left in [1, 0]:
        assert_signs(daemon.client, key)
        daemon.kill()
        assert daemon.start().client.get("key")["usesLeft"] == left
    with refused("KeyUsedUp", alias="key"):
        daemon.client.sign("key", b"m")


def test_a_call_that_a_gate_refuses_spends_no_use(client):
    key = client.create("key", policy={"maxUses": 1, "pinAttempts": 3}, pin=PIN)
    assert outcome(client.seal, "key", b"m", pin=PIN) == "WrongPurpose"
    assert outcome(client.sign, "key", b"m", pin=WRONG) == "WrongPin"
    assert_signs(client, key, pin=PIN)
    assert outcome(client.sign, "key", b"m", pin=WRONG) == "KeyUsedUp"
    assert client.get("key")["pinAttemptsLeft"] == 3


def test_a_policy_that_makes_no_sense_makes_no_key(client):
    for policy in [
        {"maxUses": 0},
        {"maxUses": -1},
        {"notBefore": 20, "notAfter": 10},
        {"pcrs": [-1]},
        {"pcrs": [24]},
        {"authentication": {"methods": []}},
        {"authentication": {"methods": ["passcode"], "validSeconds": -1}},
    ]:
        assert outcome(client.create, "key", policy=policy) in ("InvalidParameter", "LimitExceeded"), policy
    assert client.keys() == []


@needs_root
def test_methods_that_could_never_ask_make_no_key(client):
    for method in ["polkit", "fingerprint"]:
        assert outcome(client.create, "key", policy={"authentication": {"methods": [method]}}) == "Unsupported"


def test_a_software_key_cannot_be_bound_to_pcrs(client):
    with refused("Unsupported"):
        client.create("key", securityLevel="software", policy={"pcrs": [7]})


@pytest.mark.parametrize("pcrs", [[5], [17], [16], [16, 23], [5, 23]])
def test_pcrs_that_can_be_reset_or_were_never_measured_are_refused(tpm_daemon, pcrs):
    for pcr in [7, 16, 23]:
        tpm_daemon.tpm.measure(pcr)
    with refused("Unsupported"):
        tpm_daemon.client.create("key", policy={"pcrs": pcrs})
    assert tpm_daemon.client.create("key", policy={"pcrs": [7, *pcrs]})["enforcedBy"]["pcrs"] == "tpm"


def make_format_1(daemon, alias):
    for fact in ["pcrPolicy", "measuredPCRs"]:
        StolenStore(daemon).drop_fact(daemon, alias, fact)


def test_an_old_key_whose_measured_pcr_may_be_a_resettable_one_claims_no_tpm(tpm_daemon):
    tpm_daemon.tpm.measure()
    key = tpm_daemon.client.create("key", policy={"pcrs": [7, 16]})
    tpm_daemon.stop()
    make_format_1(tpm_daemon, "key")
    assert_signs(tpm_daemon.start().client, key)
    assert tpm_daemon.client.get("key")["enforcedBy"]["pcrs"] == "daemon"


@pytest.mark.parametrize("from_format_1", [False, True])
def test_changed_pcrs_are_reported_and_nothing_more_is_sealed_even_behind_a_lock(tpm_daemon, from_format_1):
    tpm_daemon.tpm.measure()
    client = tpm_daemon.client
    client.set_passcode(PASSCODE)
    client.create("box", purpose="seal", policy=WHEN_UNLOCKED | {"pcrs": [7]})
    if from_format_1:
        tpm_daemon.stop()
        make_format_1(tpm_daemon, "box")
        client = tpm_daemon.start().client
        assert outcome(client.seal, "box", b"m") == "DeviceLocked"
        client.unlock(PASSCODE)
        assert client.get("box")["enforcedBy"]["pcrs"] == "tpm"
    client.lock()
    assert outcome(client.seal, "box", b"m") == "ok"
    assert b"CHANGED" not in tpm_daemon.ctl("show", "box").stdout
    assert b"'box'" not in tpm_daemon.ctl("doctor").stdout
    tpm_daemon.tpm.measure()
    assert outcome(client.seal, "box", b"m") == "PlatformStateChanged"
    assert b"CHANGED" in tpm_daemon.ctl("show", "box").stdout
    doctor = tpm_daemon.ctl("doctor", check=False)
    assert doctor.returncode == 1 and b"'box'" in doctor.stdout


def test_a_changed_pcr_stops_a_key_until_the_pcr_is_back(tpm_daemon):
    tpm_daemon.tpm.measure()
    client, policy = tpm_daemon.client, {"pcrs": [7, 16]}
    key = client.create("key", policy=policy)
    assert key["enforcedBy"]["pcrs"] == "tpm"
    peer = client.create("agree", purpose="agree", policy=policy)["publicKey"]
    client.create("mac", "hmacSha256", policy=policy)
    client.create("box", "aes256", policy=policy)

    def outcomes():
        client = tpm_daemon.client
        calls = [(client.sign, "key", b"m"), (client.agree, "agree", peer), (client.seal, "box", b"m")]
        return {outcome(*call) for call in [*calls, (client.sign, "mac", b"m"), (client.sign, "mac", b"m" * 3000)]}

    tpm_daemon.tpm.measure(8)
    assert outcomes() == {"ok"}
    tpm_daemon.tpm.measure()
    assert outcomes() == {"PlatformStateChanged"}
    tpm_daemon.restart()
    assert outcomes() == {"PlatformStateChanged"}
    assert as_unused(tpm_daemon.client.get("key")) == key
    tpm_daemon.tpm.reboot()
    tpm_daemon.tpm.measure()
    assert outcomes() == {"ok"}
    assert_signs(tpm_daemon.client, key)
