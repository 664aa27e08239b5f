"""GetStatus, CreateKey, GetKey, ListKeys and DeleteKey, on both backends."""

import hashlib
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import VarlinkError, decode, refused
from support.judges import assert_signs, public_key


def test_status_describes_the_backend_and_the_caller(daemon):
    status = daemon.client.status()
    assert status["backend"] == daemon.backend
    assert status["owner"] == f"uid:{os.geteuid()}"
    assert re.match(r"\d+\.\d+\.\d+", status["version"])
    assert status.get("problem") is None
    assert (status.get("tpm") or {}).get("manufacturer") == ("IBM" if daemon.tpm else None)


def test_status_lists_exactly_the_keys_that_can_be_made(client):
    listed = client.status()["algorithms"]
    assert {"p256", "aes256", "hmacSha256"} <= set(listed)
    for algorithm in ["p256", "p384", "rsa2048", "rsa3072", "rsa4096", "ed25519", "aes256", "hmacSha256"]:
        for level in ["tpm", "software"]:
            if level in listed.get(algorithm, []):
                assert client.create(algorithm + level, algorithm, securityLevel=level)["securityLevel"] == level
            else:
                with refused("Unsupported"):
                    client.create(algorithm + level, algorithm, securityLevel=level)


def test_a_new_key_describes_itself(daemon, client):
    before = int(time.time())
    key = client.create("login")
    assert before <= key["created"] <= time.time()
    assert key["id"] == hashlib.sha256(decode(key["publicKey"])).hexdigest()
    assert public_key(key).curve.name == "secp256r1"
    expected = {
        "alias": "login",
        "owner": f"uid:{os.geteuid()}",
        "algorithm": "p256",
        "purpose": "sign",
        "securityLevel": daemon.levels[0],
        "enforcedBy": {"accessibility": "daemon"},
        "origin": "generated",
        "invalidated": False,
    }
    assert {name: key[name] for name in expected} == expected
    assert client.get("login") == key
    assert client.keys() == [key]


@pytest.mark.parametrize(("algorithm", "purpose"), [("aes256", "seal"), ("hmacSha256", "sign")])
def test_a_symmetric_key_has_a_random_id_and_no_public_key(client, algorithm, purpose):
    first, second = client.create("a", algorithm), client.create("b", algorithm)
    assert first["purpose"] == purpose
    assert first.get("publicKey") is None
    assert re.fullmatch("[0-9a-f]{64}", first["id"])
    assert first["id"] != second["id"]


def test_an_algorithm_is_refused_a_purpose_that_it_lacks(client):
    for algorithm, purpose in [("aes256", "sign"), ("aes256", "agree"), ("hmacSha256", "seal")]:
        with refused("Unsupported", "InvalidParameter"):
            client.create("key", algorithm, purpose=purpose)
    assert client.keys() == []


def test_a_restriction_that_is_not_enforced_is_refused(client):
    for options in [{"pin": b"123456"}, {"requireTPMGuard": True}]:
        with refused("Unsupported", "InvalidParameter"):
            client.create("key", **options)
    assert client.aliases() == []
    assert_signs(client, client.create("key", policy={"accessibility": "always"}))


def test_an_alias_in_use_keeps_its_key(client):
    key = client.create("login")
    with refused("KeyExists", alias="login"):
        client.create("login", "aes256")
    assert_signs(client, key)


def test_one_of_many_racing_creations_wins(daemon):
    def create(client):
        try:
            return client.create("contested")
        except VarlinkError as error:
            return error.name

    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(create, [daemon.connect() for _ in range(12)]))
    assert outcomes.count("io.keystored.Keys.KeyExists") == 11
    assert_signs(daemon.client, next(outcome for outcome in outcomes if isinstance(outcome, dict)))


def test_a_missing_alias_never_finds_another_key(client):
    peer = client.create("login")["publicKey"]
    for alias in ["log", "login2", "Login", "login ", "%", "l_gin", "*", "' OR 1=1 --"]:
        for method, parameters in [
            ("GetKey", {}),
            ("DeleteKey", {}),
            ("Sign", {"message": b"m"}),
            ("Seal", {"plaintext": b"m"}),
            ("Unseal", {"sealed": b"\1" + bytes(60)}),
            ("Agree", {"peerPublicKey": peer}),
        ]:
            with refused("KeyNotFound", alias=alias):
                client.call(method, alias=alias, **parameters)
    assert client.aliases() == ["login"]


def test_aliases_are_compared_and_ordered_as_bytes(client):
    aliases = ["caf\u00e9", "cafe\u0301", "\u212b", "\u00c5", "Z", "a", " a", "../x", 'q"\\', "\uff5e", "\U0001f511"]
    aliases += ["1", "01", "1.0", "'); DROP TABLE keys; --"]
    keys = [client.create(alias) for alias in aliases]
    assert client.aliases(limit=2) == sorted(aliases, key=str.encode)
    for key in keys:
        assert_signs(client, key)


def test_a_listing_goes_on_after_the_alias_given(client):
    for alias in "abcde":
        client.create(alias)
    page = client.call("ListKeys", limit=2)
    assert [key["alias"] for key in page["keys"]] == ["a", "b"]
    client.delete("b")
    rest = client.call("ListKeys", after=page["next"])
    assert [key["alias"] for key in rest["keys"]] == ["c", "d", "e"]
    assert rest.get("next") is None


def test_a_deleted_key_is_gone_from_every_cache(daemon, client):
    for level in daemon.levels:
        old = client.create("key", securityLevel=level)
        assert_signs(client, old)
        client.delete("key")
        with refused("KeyNotFound"):
            client.sign("key", b"m")
        new = client.create("key", securityLevel=level)
        assert new["id"] != old["id"]
        assert_signs(client, new)
        client.delete("key")


def test_keys_and_deletions_survive_a_restart(daemon):
    client = daemon.client
    signers = [client.create(f"sign-{level}", securityLevel=level) for level in daemon.levels]
    sealed = {}
    for level in daemon.levels:
        client.create(level, "aes256", securityLevel=level)
        sealed[level] = client.seal(level, b"kept")
    client.create("deleted")
    client.delete("deleted")
    before = client.keys()

    client = daemon.restart().client
    assert client.keys() == before
    for key in signers:
        assert_signs(client, key)
    for alias, data in sealed.items():
        assert client.unseal(alias, data) == b"kept"
