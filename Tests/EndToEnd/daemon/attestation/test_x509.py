"""X.509 evidence in Android's format, read by asn1crypto and verified by OpenSSL."""

import json

import pytest
from asn1crypto import core, parser, pem, x509

from support.client import decode, refused
from support.endorsed import CHALLENGE
from support.gates import PASSCODE, WHEN_UNLOCKED, create_with_pin
from support.programs import program, run
from support.users import ALICE, needs_root

KEY_DESCRIPTION = "1.3.6.1.4.1.11129.2.1.17"
PURPOSES, ALGORITHM, SIZE, DIGESTS, CURVE = 1, 2, 3, 5, 10
NOT_BEFORE, NOT_AFTER, MAX_USES = 400, 401, 405
NO_AUTHENTICATION, AUTHENTICATORS, TIMEOUT, UNLOCKED_DEVICE = 503, 504, 505, 509
CREATED, ORIGIN, APPLICATION, WHOLE_POLICY = 701, 702, 709, 10_000


class Level(core.Enumerated):
    _map = {0: "software", 1: "tee", 2: "strongbox"}


class KeyDescription(core.Sequence):
    _fields = [
        ("attestation_version", core.Integer),
        ("attestation_level", Level),
        ("keymint_version", core.Integer),
        ("keymint_level", Level),
        ("challenge", core.OctetString),
        ("unique_id", core.OctetString),
        ("software", core.Sequence),
        ("hardware", core.Sequence),
    ]


class Integers(core.SetOf):
    _child_spec = core.Integer


def descriptions(der):
    extensions = x509.Certificate.load(der, strict=True)["tbs_certificate"]["extensions"]
    values = [each["extn_value"].contents for each in extensions if each["extn_id"].dotted == KEY_DESCRIPTION]
    return [KeyDescription.load(value, strict=True) for value in values]


def authorizations(client, key, challenge=CHALLENGE):
    """The software list by tag, from evidence that is about this key and challenge and claims no hardware."""
    leaf, root = client.attest_x509(key["alias"], challenge)
    assert x509.Certificate.load(leaf).public_key.dump() == decode(key["publicKey"])
    assert descriptions(root) == []
    [description] = descriptions(leaf)
    assert description["challenge"].native == challenge
    assert description["attestation_level"].native == description["keymint_level"].native == "software"
    assert description["hardware"].contents == b""
    entries, rest = {}, description["software"].contents
    while rest:
        _, _, tag, _, content, _ = parser.parse(rest)
        entries[tag] = (Integers.load(content) if tag in (PURPOSES, DIGESTS) else core.load(content)).native
        rest = rest[parser.peek(rest) :]
    assert list(entries) == sorted(entries)
    return entries


@pytest.mark.parametrize("challenge", [b"\0", bytes(range(128))], ids=len)
def test_a_plain_key_is_described_at_every_level(daemon, client, challenge):
    for level in daemon.levels:
        key = client.create(level, securityLevel=level)
        entries = authorizations(client, key, challenge)
        assert key["owner"].encode() in entries.pop(APPLICATION)
        assert json.loads(entries.pop(WHOLE_POLICY)) == key["policy"]
        assert entries == {
            PURPOSES: [2],
            ALGORITHM: 3,
            SIZE: 256,
            DIGESTS: [4, 5, 6],
            CURVE: 1,
            NO_AUTHENTICATION: None,
            CREATED: key["created"] * 1000,
            ORIGIN: 0,
        }
    assert authorizations(client, client.create("agree", purpose="agree"))[PURPOSES] == [6]
    assert authorizations(client, client.create("rsa", "rsa2048", purpose="decrypt"))[PURPOSES] == [1]


def test_gates_appear_under_androids_tags(client):
    client.set_passcode(PASSCODE)
    policy = {"authentication": {"methods": ["passcode"], "validSeconds": 60}, "maxUses": 7}
    policy |= WHEN_UNLOCKED | {"notBefore": 1_000_000_000, "notAfter": 4_000_000_000}
    entries = authorizations(client, client.create("key", policy=policy))
    expected = {AUTHENTICATORS: 1, TIMEOUT: 60, UNLOCKED_DEVICE: None, MAX_USES: 7}
    expected |= {NOT_BEFORE: 1_000_000_000_000, NOT_AFTER: 4_000_000_000_000}
    assert {tag: entries[tag] for tag in expected} == expected
    assert NO_AUTHENTICATION not in entries
    assert client.get("key")["usesLeft"] == 7


def test_a_policy_that_android_has_no_tags_for_is_given_whole(client):
    key = create_with_pin(client)
    assert json.loads(authorizations(client, key)[WHOLE_POLICY]) == key["policy"]


def test_openssl_verifies_the_chain_under_a_root_that_outlasts_a_restart(daemon):
    daemon.client.create("key")
    (daemon.folder / "root.pem").write_bytes(pem.armor("CERTIFICATE", daemon.client.attest_x509("key", b"earlier")[1]))
    chain = daemon.restart().ctl("attest", "key", "--challenge", CHALLENGE.hex()).stdout
    assert descriptions(pem.unarmor(chain)[2])[0]["challenge"].native == CHALLENGE
    arguments = ["-check_ss_sig", "-no-CApath", "-no-CAstore", "-CAfile", daemon.folder / "root.pem"]
    assert run("openssl", "verify", *arguments, input=chain).stdout == b"stdin: OK\n"


def test_only_a_development_server_accepts_it(daemon):
    daemon.client.create("key")
    chain = daemon.ctl("attest", "key", "--challenge", "01").stdout

    def code(*arguments):
        command = [program("devicebind-server"), "verify", "android", "-", "--json", *arguments]
        report = json.loads(run(*command, input=chain, check=False).stdout)
        return "accepted" if report["accepted"] else report["code"]

    assert code("--challenge", "01") == "untrusted_root"
    assert code("--challenge", "01", "--dev") == "accepted"
    assert code("--challenge", "02", "--dev") == "wrong_challenge"


@needs_root
def test_owners_have_different_roots(file_daemon):
    clients = [file_daemon.client, file_daemon.connect(ALICE)]
    roots = [client.attest_x509(client.create("key")["alias"], CHALLENGE)[1] for client in clients]
    assert len({x509.Certificate.load(root).public_key.dump() for root in roots}) == 2


def test_symmetric_keys_and_challenges_out_of_range_are_refused(client):
    client.create("key")
    client.create("symmetric", "aes256")
    with refused("Unsupported"):
        client.attest_x509("symmetric", CHALLENGE)
    with refused("InvalidParameter", parameter="challenge"):
        client.attest_x509("key", b"")
    with refused("LimitExceeded", limit=128):
        client.attest_x509("key", bytes(129))
