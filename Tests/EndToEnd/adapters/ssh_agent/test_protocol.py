"""The agent's protocol, socket and limits, through a client of our own."""

import contextlib
import json
import random
import socket
import stat
import struct
import threading

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from support.client import decode, encode, refused
from support.gates import BY_PASSCODE, PASSCODE, WHEN_UNLOCKED, WRONG, create_with_pin
from support.programs import DEADLINE, program, wait_until
from support.ssh_agent import (
    BIND,
    EXTENSION_FAILURE,
    FAILURE,
    LIST,
    RSA_SHA256,
    RSA_SHA512,
    SUCCESS,
    Host,
    blob_of,
    document,
    login,
    mpint,
    public_key,
    sign_request,
    split,
    ssh_line,
    strings,
    verify,
)
from support.users import ALICE, User, needs_root

on_both = pytest.mark.parametrize("backend", ["file", "tpm"])


@pytest.fixture
def backend():
    return "file"


@pytest.fixture
def gated(client):
    client.set_passcode(PASSCODE)
    return client.create("ssh/gated", policy=BY_PASSCODE)


@on_both
def test_3000_signatures_all_verify(agent, client):
    key, connection = client.create("ssh/key"), agent.connect()
    blob, public, lengths = blob_of(key), public_key(key), set()
    for number in range(3000):
        data = b"%d" % number
        connection.send(sign_request(blob, data))
        signature = connection.signature()
        verify(public, data, signature)
        lengths |= set(map(len, split(split(signature)[1])))
    assert lengths >= {32, 33}


def serve_shaped_signatures(listener, record, private, wanted):
    """Stands in for the daemon, and signs again until the lengths of r and s in bits satisfy `wanted[0]`."""
    digest = hashes.SHA256() if private.key_size == 256 else hashes.SHA384()
    with listener.accept()[0] as connection:
        # The agent waits for each reply, and its calls are short.
        while call := connection.recv(1 << 16):
            parameters, reply = json.loads(call[:-1])["parameters"], {"keys": [record]}
            while "digest" in parameters and "signature" not in reply:
                signature = private.sign(decode(parameters["digest"]), ec.ECDSA(utils.Prehashed(digest)))
                if wanted[0](*(number.bit_length() for number in utils.decode_dss_signature(signature))):
                    reply = {"signature": encode(signature)}
            connection.sendall(json.dumps({"parameters": reply}).encode() + b"\0")


@pytest.mark.parametrize("curve", [ec.SECP256R1(), ec.SECP384R1()], ids=["p256", "p384"])
def test_openssh_accepts_short_and_high_numbers(unstarted, daemon, workspace, curve):
    private, bits, wanted = ec.generate_private_key(curve), curve.key_size, [None]
    der = private.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    record = daemon.client.create("ssh/key", f"p{bits}") | {"publicKey": encode(der)}
    (workspace / "key.pub").write_text(ssh_line(private.public_key()))
    daemon.variables["KEYSTORED_SOCKET"] = str(workspace / "stand-in")
    with socket.create_server(str(workspace / "stand-in"), family=socket.AF_UNIX) as listener:
        server = threading.Thread(target=serve_shaped_signatures, args=(listener, record, private, wanted), daemon=True)
        server.start()
        connection = unstarted.start().connect()
        for shape in [
            lambda r, _: r < bits - 8,
            lambda _, s: s < bits - 8,
            lambda r, s: bits - 8 in (r, s),
            lambda r, s: r == s == bits,
        ]:
            wanted[0] = shape
            connection.assert_signs(record)
            unstarted.run("ssh-add", "-T", workspace / "key.pub")
        assert unstarted.stop() == 0
        server.join(DEADLINE)


def test_a_bind_needs_the_host_keys_signature_over_its_session(agent):
    curve, wide = ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 2048)
    numbers = strings(*map(mpint, utils.decode_dss_signature(curve.sign(b"session", ec.ECDSA(hashes.SHA256())))))
    sha1, sha256 = (wide.sign(b"session", padding.PKCS1v15(), digest) for digest in [hashes.SHA1(), hashes.SHA256()])
    for key, session, name, value, expected in [
        (curve, b"session", b"ecdsa-sha2-nistp256", numbers, SUCCESS),
        (curve, b"another", b"ecdsa-sha2-nistp256", numbers, EXTENSION_FAILURE),
        (curve, b"session", b"ecdsa-sha2-nistp384", numbers, EXTENSION_FAILURE),
        (curve, b"session", b"ecdsa-sha2-nistp256", strings(b"", b""), EXTENSION_FAILURE),
        (wide, b"session", b"rsa-sha2-256", sha256, SUCCESS),
        (wide, b"another", b"rsa-sha2-256", sha256, EXTENSION_FAILURE),
        (wide, b"session", b"rsa-sha2-512", sha256, EXTENSION_FAILURE),
        (wide, b"session", b"rsa-sha2-256", b"\0" + sha256, EXTENSION_FAILURE),
        (wide, b"session", b"ssh-rsa", sha1, EXTENSION_FAILURE),
    ]:
        blob = decode(ssh_line(key.public_key()).split()[1])
        assert agent.connect().ask(BIND + strings(blob, session, strings(name, value)) + b"\0") == expected


def test_flags_choose_the_hash_and_sha1_is_refused(agent, client):
    wide, curve, connection = client.create("ssh/rsa", "rsa2048"), client.create("ssh/curve"), agent.connect()
    for key, flags in [(wide, 0), (wide, 1), (wide, RSA_SHA256 | 8), (curve, 1 << 31)]:
        assert connection.ask(sign_request(blob_of(key), b"data", flags)) == FAILURE
    assert connection.assert_signs(wide, flags=RSA_SHA256) == "rsa-sha2-256"
    assert connection.assert_signs(wide, flags=RSA_SHA512) == "rsa-sha2-512"
    assert connection.assert_signs(curve, flags=RSA_SHA512) == "ecdsa-sha2-nistp256"


def test_only_keys_under_the_prefix_are_listed_or_used(agent, client):
    outside = [client.create(name) for name in ["ssh", "ssh/", "SSH/a", "ssh0", "ssh.a", "a/ssh/b", "\u017fsh/a"]]
    # The combining accent would make one character of the slash and itself.
    inside = [client.create(name) for name in ["ssh/a", "ssh/e\u0301", "ssh/\u00e9", "ssh/\u0301"]]
    connection = agent.connect()
    assert list(connection.keys().items()) == [(key["alias"], blob_of(key)) for key in inside]
    for key in inside:
        connection.assert_signs(key)
    for key in outside:
        assert connection.ask(sign_request(blob_of(key), b"data")) == FAILURE


def test_keys_that_cannot_work_are_left_out_and_the_log_says_why_once(agent, client):
    client.create("ssh/hmac", "hmacSha256")
    client.create("ssh/agree", purpose="agree")
    create_with_pin(client, "ssh/pin")
    create_with_pin(client, "ssh/dead", attempts=1)
    with refused("WrongPin", "KeyInvalidated"):
        client.sign("ssh/dead", b"data", pin=WRONG)
    private = ed25519.Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    for alias in ["ssh/first", "ssh/second"]:
        client.call("ImportKey", alias=alias, privateKey=private)
    connection = agent.connect()
    connection.assert_signs(client.create("ssh/once", policy={"maxUses": 1}))
    assert list(connection.keys()) == list(connection.keys()) == ["ssh/first"]
    causes = {"hmac": "signing", "agree": "signing", "pin": "PIN", "dead": "invalidated", "once": "no uses"}
    for name, cause in (causes | {"second": "same key"}).items():
        [line] = [line for line in agent.log.splitlines() if f"'ssh/{name}' is not offered" in line]
        assert cause in line


def test_a_long_list_is_cut_and_the_log_says_so(agent, client):
    names = [client.create(f"ssh/{number:03}", "ed25519")["alias"] for number in range(257)]
    assert list(agent.connect().keys()) == names[:256]
    assert "only the first 256" in agent.log


def test_the_list_is_the_same_while_locked(agent, client):
    client.set_passcode(PASSCODE)
    key, connection = client.create("ssh/key", policy=WHEN_UNLOCKED), agent.connect()
    client.lock()
    assert connection.keys() == {"ssh/key": blob_of(key)}
    assert connection.ask(sign_request(blob_of(key), b"data")) == FAILURE
    assert "keystorectl unlock" in agent.log
    client.unlock(PASSCODE)
    connection.assert_signs(key)


@pytest.mark.parametrize("algorithm", ["p256", "p384", "ed25519"])
def test_an_alias_that_passes_to_another_key_never_signs_for_the_old_one(agent, client, algorithm):
    old, connection = client.create("ssh/key"), agent.connect()
    connection.assert_signs(old)
    client.delete("ssh/key")
    # The request for the old key must not spend the new one's only use.
    new = client.create("ssh/key", algorithm, policy={"maxUses": 1})
    assert connection.ask(sign_request(blob_of(old), b"data")) == FAILURE
    connection.assert_signs(new)


def test_a_key_is_found_under_its_new_alias(agent, client):
    private = ed25519.Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key, connection = client.call("ImportKey", alias="ssh/old", privateKey=private)["key"], agent.connect()
    connection.assert_signs(key)
    client.delete("ssh/old")
    client.create("ssh/old", "ed25519")
    client.call("ImportKey", alias="ssh/new", privateKey=private)
    connection.assert_signs(key)


@on_both
def test_the_daemon_may_start_late_and_restart(unstarted, daemon):
    key = daemon.client.create("ssh/key")
    daemon.stop()
    connection = unstarted.start().connect()
    assert connection.ask(LIST) == FAILURE
    assert "Cannot reach keystored" in unstarted.log
    daemon.start()
    connection.assert_signs(key)
    daemon.restart()
    connection.assert_signs(key)
    daemon.kill()
    daemon.start()
    assert list(connection.keys()) == ["ssh/key"]


@on_both
def test_a_waiting_prompt_blocks_nobody_else(agent, daemon, client, gated):
    key, prompter, waiting = client.create("ssh/open"), daemon.connect().watch_prompts(), agent.connect()
    waiting.send(sign_request(blob_of(gated), b"data"))
    # A request that is sent ahead is not taken for a hang-up.
    waiting.send(LIST)
    prompt = prompter.next_prompt()
    other = agent.connect()
    assert len(other.keys()) == 2
    other.assert_signs(key)
    client.answer(prompt, PASSCODE)
    verify(public_key(gated), b"data", waiting.signature())
    assert waiting.receive()[0] == 12


@pytest.mark.parametrize("leave", ["close", "finish_sending"])
def test_a_client_that_leaves_takes_its_prompt_along(agent, daemon, gated, leave):
    prompter, connection = daemon.connect().watch_prompts(), agent.connect()
    connection.send(sign_request(blob_of(gated), b"data"))
    prompt = prompter.next_prompt()
    getattr(connection, leave)()
    assert prompter.next_ended() == prompt["id"]
    wait_until(lambda: "The call was cancelled" in agent.log, "the agent gives the call up")


def test_a_prompt_states_only_what_is_proven(agent, daemon, client, gated):
    a, b = Host(), Host()
    hop, forged = (a.bind(b"hop", True), SUCCESS), (a.bind(b"hop", True, signed=b"other"), EXTENSION_FAILURE)
    bound = (b.bind(), SUCCESS)
    named, unknown = f"SSH login to {b.name} as 'me'", "SSH login to an unknown host as 'me'"
    opaque = "SSH signature of unknown data, for an unknown destination"
    via, longest = f"Forwarded by {a.name}: ", "u" * 64
    cases = [
        ([], login(), unknown),
        ([], login(host=b), unknown),
        ([bound], login(), named),
        ([bound], login(host=b), named),
        ([bound], login(host=a), unknown),
        ([bound], login(b"other"), unknown),
        ([bound], login() + b"\0", opaque),
        ([bound], b"", opaque),
        ([(b.bind(signed=b"other"), EXTENSION_FAILURE)], login(), unknown),
        ([(b.bind(bytes(129)), EXTENSION_FAILURE)], login(bytes(129)), f"Possibly forwarded: {unknown}"),
        ([bound, (a.bind(), EXTENSION_FAILURE)], login(), named),
        ([hop], login(b"hop", host=a), via + unknown),
        ([hop, bound], login(), via + unknown),
        ([hop, bound], login(user=longest.encode(), host=b), f"{via}SSH login to {b.name} as '{longest}'"),
        ([hop, (b.bind(b"next", True), SUCCESS)], b"data", via + opaque),
        ([hop] * 16 + [(b.bind(), EXTENSION_FAILURE)], login(host=b), via + unknown),
        ([forged, hop, bound], login(host=b), f"Forwarded by an unknown host: {named}"),
        ([(BIND, EXTENSION_FAILURE), bound], login(), f"Possibly forwarded: {unknown}"),
        ([hop], document(b"file"), f"{via}SSH signature of a document in the namespace 'file'"),
        ([], document(b"git'. Approved"), "SSH signature of a document in an unusual namespace"),
        *[
            ([], login(user=user), "SSH login to an unknown host as a user with an unusual name")
            for user in [b"", b"u" * 65, b.name.encode(), b"a\nb", b"\xff", "\u202e".encode()]
        ],
    ]
    prompter = daemon.connect().watch_prompts()
    for binds, data, expected in cases:
        connection = agent.connect()
        assert [connection.ask(bind) for bind, _ in binds] == [reply for _, reply in binds]
        connection.send(sign_request(blob_of(gated), data))
        prompt = prompter.next_prompt()
        assert prompt["reason"] == expected
        client.answer(prompt)
        assert connection.receive() == FAILURE


def test_unknown_and_malformed_requests_fail_and_keep_the_connection(agent, client):
    key, connection = client.create("ssh/key"), agent.connect()
    request = sign_request(blob_of(key), b"data")
    # 19 removes the upstream agent's keys, and 22 locks.
    others = [bytes([kind]) + strings(b"secret") for kind in range(256) if kind not in (19, 22)]
    for message in [*others, *(request[:end] for end in range(len(request))), request + b"\0"]:
        assert connection.ask(message) == FAILURE, message
    assert connection.ask(b"\x1b" + strings(b"query")) == b"\x1d" + strings(b"query") + BIND[1:]
    connection.assert_signs(key)
    assert "secret" not in agent.log


def test_damaged_requests_are_answered(agent, client):
    key, host, chance = client.create("ssh/key"), Host(), random.Random(8)
    samples = [host.bind(), sign_request(blob_of(key), login(host=host)), sign_request(blob_of(key), document(b"git"))]
    kinds = set()
    for _ in range(60):
        connection = agent.connect()
        for _ in range(12):
            message = bytearray(chance.choice(samples))
            message[chance.randrange(len(message))] = chance.choice([0, 0x7F, 0x80, 0xFF, chance.randrange(256)])
            kinds.add(connection.ask(bytes(message))[0])
        connection.close()
    assert {5, 14, 28} <= kinds <= {5, 6, 14, 28}


def test_a_request_may_be_256_kib_and_no_more(agent, client):
    key, connection = client.create("ssh/key", "ed25519"), agent.connect()
    connection.assert_signs(key, bytes((256 << 10) - len(sign_request(blob_of(key), b""))))
    for length in [(256 << 10) + 1, 0xFFFFFFFF]:
        connection = agent.connect()
        connection.socket.sendall(struct.pack(">I", length))
        assert connection.receive() is None
    assert agent.log.count("past the limit") == 2


def test_half_a_request_holds_up_nobody_and_not_for_ever(agent, client):
    key, slow, stalled, cut = client.create("ssh/key"), agent.connect(), agent.connect(), agent.connect()
    for connection in [slow, stalled, cut]:
        connection.socket.sendall(strings(LIST)[:2])
    agent.connect().assert_signs(key)
    slow.socket.sendall(strings(LIST)[2:])
    assert slow.receive()[0] == 12
    cut.finish_sending()
    assert cut.receive() is None
    assert stalled.receive() is None
    slow.assert_signs(key)


def test_clients_are_limited_and_places_come_back(agent):
    def admitted():
        connection = agent.connect()
        return connection if connection.ask(LIST) else None

    connections = [wait_until(admitted, "a place is free") for _ in range(128)]
    assert not admitted()
    connections[0].close()
    wait_until(admitted, "a place is free")


@needs_root
def test_another_user_is_refused_even_if_the_mode_lets_them_in(agent):
    assert stat.S_IMODE(agent.socket.stat().st_mode) == 0o600
    agent.socket.chmod(0o666)
    with contextlib.closing(User(ALICE)) as alice:
        assert agent.connect(alice).ask(LIST) is None
    assert f"uid {ALICE}" in agent.log


def test_the_socket_takes_the_place_of_a_dead_one_and_of_nothing_else(agent, daemon, workspace):
    precious = workspace / "precious"
    precious.write_text("text")
    for path in [agent.socket, precious, workspace / "absent/socket"]:
        done = daemon.ctl("ssh-agent", "--socket", path, check=False)
        assert (done.returncode, b"--socket" in done.stderr) == (1, True)
    assert precious.read_text() == "text"
    agent.process.kill()
    agent.process.wait(DEADLINE)
    assert agent.start().connect().keys() == {}
    assert agent.stop() == 0
    assert not agent.socket.exists()


def test_the_default_socket_is_in_the_runtime_folder(unstarted, daemon, workspace):
    done = daemon.ctl("ssh-agent", check=False)
    assert (done.returncode, b"XDG_RUNTIME_DIR" in done.stderr) == (2, True)
    daemon.variables["XDG_RUNTIME_DIR"] = str(workspace)
    unstarted.socket = workspace / "keystored/ssh-agent"
    assert unstarted.start(program("keystorectl"), "ssh-agent").connect().keys() == {}


def test_socket_activation(unstarted, client):
    key = client.create("ssh/key")
    activator = ["systemd-socket-activate", "--setenv=KEYSTORED_SOCKET", "--listen", unstarted.socket]
    unstarted.start(*activator, program("keystorectl"), "ssh-agent").connect().assert_signs(key)
    assert unstarted.stop() == 0
    assert unstarted.socket.exists()
