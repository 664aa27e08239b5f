"""Bad frames, JSON, base64, numbers and curve points get a named error, and the connection goes on."""

import contextlib
import random

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from support.client import VarlinkError, frame, refused
from support.judges import as_unused, assert_signs, subject_public_key_info


def raw_call(method, parameters):
    return b'{"method":"io.keystored.Keys.%s","parameters":%s}' % (method, parameters)


FRAMES = {
    "not JSON": [b"", b" ", b"hello", b"\xff\xfe", b"{", b'{"method"', b"{'method':1}", b"GET / HTTP/1.1\r\n\r\n"],
    "not a call": [b"null", b"[]", b"7", b'"text"', b"{}", b'{"method":7}', b'{"method":null}'],
    "parameters of another type": [raw_call(b"GetStatus", value) for value in [b"[]", b"7", b'"x"']],
    "stray text": [raw_call(b"GetStatus", b"{}") + b"{}", raw_call(b"ListKeys", b'{"limit":1,}')],
    "a field given twice": [
        raw_call(b"GetKey", b'{"alias":"key","alias":"other"}'),
        raw_call(b"GetKey", b'{"alias":"key","\\u0061lias":"other"}'),
        b'{"method":"io.keystored.Keys.GetStatus","method":"io.keystored.Keys.ListKeys"}',
    ],
    "bad strings": [
        raw_call(b"GetKey", b'{"alias":"%s"}' % text)
        for text in [b"\xff", b"\xc0\xaf", b"\xed\xa0\x80", b"\\ud800", b"\\udc00x", b"\\u12", b"\\x41", b"a\nb", b"\\"]
    ],
    "bad numbers": [
        raw_call(b"ListKeys", b'{"limit":%s}' % text)
        for text in b'1.5 1e999 -1 0 01 +1 - 0x10 NaN Infinity "1" true -9223372036854775809'.split()
        + [b"9223372036854775808", b"9" * 5000]
    ],
    "bad base64": [
        frame("Sign", alias="key", message=text)[:-1]
        for text in ["A", "AA", "AAA", "A===", "====", "AA=A", "AA==AA==", "-_-_", "AAAA\n", "AA A", "ÄÄ", 7, ["AA=="]]
    ],
    "missing, mistyped and unknown fields": [
        frame("CreateKey", **parameters)[:-1]
        for parameters in [
            {"alias": "new"},
            {"algorithm": "p256"},
            {"alias": None, "algorithm": "p256"},
            {"alias": 7, "algorithm": "p256"},
            {"alias": "new", "algorithm": "des"},
            {"alias": "new", "algorithm": "p256", "securityLevel": "hardware"},
            {"alias": "new", "algorithm": "p256", "policy": []},
            {"alias": "new", "algorithm": "p256", "exportable": False},
            {"alias": "new", "algorithm": "p256", "policy": {"maxuses": 1}},
            {"alias": "new", "algorithm": "p256", "policy": {"accessibility": "never"}},
        ]
    ],
    "bad owners": [
        frame("ListKeys", owner=owner)[:-1]
        for owner in ["", "root", "uid:", "uid:-1", "uid:4294967296", "uid:0x0", "uid:0\0", "uid:%"]
    ],
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_malformed_call_is_refused_and_the_connection_stays_usable(file_daemon, kind):
    client = file_daemon.client
    key = client.create("key")
    for data in FRAMES[kind]:
        print(data[:200])
        with refused("InvalidParameter"):
            client.exchange(data + b"\0")
        assert_signs(client, key)
    assert list(map(as_unused, client.keys())) == [key]


def test_a_point_that_is_not_on_p256_is_refused(daemon, client):
    good = subject_public_key_info(ec.generate_private_key(ec.SECP256R1()).public_key())
    prefix = good[:-65]
    others = [ec.generate_private_key(curve) for curve in (ec.SECP384R1(), ec.SECP256K1())]
    for level in daemon.levels:
        client.create(level, purpose="agree", securityLevel=level)
        for peer in [
            b"",
            good[:-1],
            good + b"\0",
            good[-65:],
            good[:-1] + bytes([good[-1] ^ 1]),
            prefix + b"\4" + bytes(64),
            prefix + b"\4" + b"\xff" * 64,
            b"\x30\x19" + prefix[2:-3] + b"\x03\x02\x00\x00",  # The point at infinity.
            *(subject_public_key_info(other.public_key()) for other in [*others, ed25519.Ed25519PrivateKey.generate()]),
        ]:
            with refused("InvalidParameter", parameter="peerPublicKey"):
                client.agree(level, peer)
        assert len(client.agree(level, good)) == 32


def test_randomly_damaged_calls_each_get_one_reply(file_daemon):
    client, chance = file_daemon.client, random.Random(1)
    key = client.create("key")
    client.create("seal", purpose="seal")
    calls = [
        frame("Sign", alias="key", digest=bytes(32), hash="sha256", reason="caf\u00e9 \U0001f511"),
        frame("CreateKey", alias="key", algorithm="p256", policy={"pcrs": [7], "authentication": {"methods": []}}),
        frame("Unseal", alias="seal", sealed=client.seal("seal", b"secret")),
        frame("ListKeys", after="a", limit=10, owner="uid:0"),
    ]
    for _ in range(4000):
        data = bytearray(chance.choice(calls)[:-1])
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            piece = chance.choice([b"", bytes([chance.randint(1, 255)]), *rb'" \ { [ ] } , : - 9e9 \u null'.split()])
            data[at : at + chance.randint(0, 4)] = piece
        with contextlib.suppress(VarlinkError):
            client.exchange(data + b"\0")
    assert as_unused(client.get("key")) == key
