"""Finds out what state a store is in by using it up: every key signs, and every count is read from a real guess."""

import itertools
import struct

from .client import refused
from .gates import NEW_PASSCODE, PASSCODE, PIN, WRONG, outcome
from .judges import assert_signs
from .kit import Code
from .relay import HEADER, Command


def survey(daemon, known):
    """Facts by name. `known` has the keys and recovery codes that replies gave, and the store must agree with them."""
    client = daemon.client
    state, keys = client.state(), client.keys()
    if daemon.tpm:
        if any(daemon.state.glob("set-aside-*")):
            daemon.ctl("purge", "set-aside", "--yes")
        guards = [key["enforcedBy"].get("pinAttempts") for key in keys if not key["invalidated"]]
        assert count_indices(daemon) == [*guards, state.get("attemptsEnforcedBy")].count("tpm")
    for key in keys:
        # A listing comes from the disk, and a single key from the cache.
        assert client.get(key["alias"]) | {"leaseSecondsLeft": 0} == key | {"leaseSecondsLeft": 0}
        assert known.get(key["alias"], key)["publicKey"] == key["publicKey"]
        if key["policy"].get("accessibility") == "whenUnlocked":
            assert outcome(assert_signs, client, key) == ("DeviceLocked" if state["locked"] else "ok")
    facts = _passcode(client, state) if state["hasPasscode"] else {}
    if not facts:
        client.unlock()
    for key in keys:
        facts |= _key(client, key)
    facts |= _secrets(client)
    _check_copies(client, known)
    if "new code" in known and state["hasPasscode"]:
        assert outcome(client.set_passcode, PASSCODE, recoveryCode=known["new code"]) == "ok"
    if "code" in known and outcome(client.set_passcode, PASSCODE, recoveryCode=known["code"]) == "ok":
        facts["recovery"] = "ok"
    return facts


def count_indices(daemon):
    """Those in the range of guards. Asking directly is many times quicker than through tpm2-tools."""
    handles, first, end = 1, 0x01800000, 0x01C00000
    command = HEADER.pack(0x8001, HEADER.size + 12, Command.GET_CAPABILITY) + struct.pack(">3I", handles, first, 64)
    response = daemon.relay.forward(command)
    assert HEADER.unpack_from(response)[2] == 0
    return sum(index < end for (index,) in struct.iter_unpack(">I", response[HEADER.size + 9 :]))


def _passcode(client, state):
    with refused("WrongPasscode") as caught:
        client.unlock(WRONG)
    return {
        "attempts": caught.value.parameters["attemptsLeft"] + 1,
        "guard": state["attemptsEnforcedBy"],
        "login": state.get("followsLogin"),
        "passcode": next((each for each in [PASSCODE, NEW_PASSCODE] if outcome(client.unlock, each) == "ok"), "lost"),
    }


def _key(client, key):
    alias, policy = key["alias"], key["policy"]
    facts = {f"{alias} certificates": key.get("certificates")}
    if key.get("pinAttemptsLeft", 0) > 1:
        with refused("WrongPin") as caught:
            client.sign(alias, b"m", pin=WRONG)
        facts[f"{alias} attempts"] = caught.value.parameters["attemptsLeft"] + 1
        facts[f"{alias} guard"] = key["enforcedBy"]["pinAttempts"]
    facts[alias] = outcome(assert_signs, client, key, pin=PIN if "pinAttempts" in policy else None)
    if "maxUses" in policy:
        facts[f"{alias} uses"] = next(n for n in itertools.count(1) if outcome(assert_signs, client, key) != "ok")
    return facts


def _secrets(client):
    facts = {}
    for name, secret in client.secrets().items():
        assert client.secrets(attributes=secret["attributes"]) == {name: secret}
        previous = client.secret(name, previous=True) if secret["hasPrevious"] else None
        facts[f"secret {name}"] = (client.secret(name), previous, secret["attributes"])
    # An entry of the index that has outlived its secret would be listed here.
    assert all(not each["damaged"] for each in client.secrets(attributes={"version": "2"}).values())
    return facts


def _check_copies(client, known):
    """Each record has its copy, as it is now. A code that was never received leaves only the daemon's own check."""
    if not (kit := client.kit()):
        assert not {"code", "new code", "kit code"} & set(known) or not client.keys()
        return
    records = {("key", key["alias"]): key for key in client.keys()}
    records |= {("secret", name): secret for name, secret in client.secrets().items()}
    assert len(kit) == len(records) + 2
    codes = [Code(known[name]) for name in ["new code", "code", "kit code"] if name in known]
    assert "new code" not in known or codes[0].opens(kit[0])
    for copies in (code.read(kit) for code in codes if code.opens(kit[0])):
        assert copies.keys() == records.keys()
        for (kind, name), record in records.items():
            copy = copies[kind, name]
            if not record["recoverable"]:
                assert "facts" not in copy and not copy["values"]
            elif kind == "key":
                assert (copy["facts"]["policy"], len(copy["values"])) == (record["policy"], 1)
            else:
                values = [client.secret(name, previous=each) for each in [False, True][: 1 + record["hasPrevious"]]]
                assert (copy["values"], copy["facts"]["secret"]["attributes"]) == (values, record["attributes"])
