"""Each limit holds at its edge, and a caller who is past one does not keep others waiting. Each daemon is capped."""

import contextlib
import os
import resource
import select
import time

import pytest

from support.caps import MIB, cap
from support.client import ATTESTATION, USER, VarlinkError, frame, refused
from support.judges import assert_signs, verify
from support.programs import DEADLINE, wait_until
from support.relay import Command
from support.users import ALICE, BOB, needs_root


def under_cap(daemon, mebibytes=128):
    """A sanitizer maps terabytes, so with one the same tests run uncapped."""
    if "has a sanitizer" not in daemon.log:
        cap(daemon.process.pid, mebibytes)
    return daemon


@pytest.fixture
def daemon(daemon):
    return under_cap(daemon)


@pytest.fixture
def file_daemon(file_daemon):
    return under_cap(file_daemon)


@pytest.fixture
def tpm_daemon(tpm_daemon):
    return under_cap(tpm_daemon)


def too_large():
    return refused("LimitExceeded", "InvalidParameter")


def padded_call(size):
    """A GetStatus call of this many bytes, with its terminator."""
    return frame("GetStatus").rjust(size)


def is_served(client):
    """False if the daemon turns the connection away, which it must do by naming a limit."""
    try:
        client.status()
    except VarlinkError as error:
        assert error.name == "io.keystored.Keys.LimitExceeded"
        return False
    return True


def have_event(clients, events, seconds=0):
    poll = select.poll()
    for client in clients:
        poll.register(client.socket, events)
    ready = dict(poll.poll(seconds * 1000))
    return [client for client in clients if client.socket.fileno() in ready]


@pytest.fixture
def many_descriptors():
    """Raises this process's limit. Requested after the daemon, so that the daemon has to raise its own."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_message_holds_two_mebibytes(file_daemon):
    assert file_daemon.client.exchange(padded_call(2 * MIB))["backend"] == "file"
    for data in [padded_call(2 * MIB + 2), b"x" * (8 * MIB)]:
        with refused("LimitExceeded", limit=2 * MIB):
            file_daemon.connect().exchange(data)
    assert is_served(file_daemon.client)


def test_json_nests_sixteen_deep(file_daemon):
    def nested(depth):
        return frame("GetKey", alias="@").replace(b'"@"', b"[" * (depth - 2) + b"]" * (depth - 2))

    with refused("InvalidParameter", parameter="alias"):
        file_daemon.client.exchange(nested(16))
    for depth in [17, 500_000]:
        with too_large() as caught:
            file_daemon.client.exchange(nested(depth))
        assert caught.value.parameters.get("parameter") != "alias"


def test_a_call_holds_a_bounded_number_of_values(file_daemon):
    with too_large() as caught:
        file_daemon.client.create("key", policy={"pcrs": [0] * 500_000})
    assert "1024" in str(caught.value)


def test_a_call_takes_one_mebibyte_of_data(client):
    data = os.urandom(MIB)
    verify(client.create("sign"), data, client.sign("sign", data))
    with too_large():
        client.sign("sign", data + b"x")
    for algorithm in ["aes256", "p256"]:
        client.create(algorithm, algorithm, purpose="seal")
        sealed = client.seal(algorithm, data)
        assert client.unseal(algorithm, sealed) == data
        with too_large():
            client.seal(algorithm, data + b"x")
        with too_large():
            client.unseal(algorithm, sealed + bytes(100))


def test_context_and_reason_are_bounded_in_bytes(client):
    client.create("key", "aes256")
    largest = {"context": bytes(4096), "reason": "é" * 128}
    sealed = client.seal("key", b"secret", **largest)
    assert client.unseal("key", sealed, **largest) == b"secret"
    for options in [{"context": bytes(4097)}, {"reason": "é" * 128 + "x"}]:
        with too_large():
            client.seal("key", b"secret", **options)
        with too_large():
            client.unseal("key", sealed, **options)


def test_an_alias_is_up_to_128_bytes_without_control_characters(client):
    allowed = ["x", "x" * 128, "é" * 64]
    for alias in allowed:
        client.create(alias)
    for alias in ["", "x" * 129, "é" * 64 + "x", "a\0b", "a\nb", "a\tb", "\x1b[2J", "\x7f", "\x9b"]:
        with too_large():
            client.create(alias)
    assert client.aliases() == allowed


def test_a_page_holds_a_thousand_keys(file_daemon):
    client = file_daemon.client
    aliases = [client.create(f"{n:04}", "aes256")["alias"] for n in range(1001)]
    assert len(client.call("ListKeys")["keys"]) == 1000
    assert client.aliases(limit=1000) == aliases
    with too_large():
        client.call("ListKeys", limit=1001)


def test_each_other_field_is_refused_at_the_size_of_a_whole_message(file_daemon):
    client, big = file_daemon.client, "A" * (2 * MIB - 1024)
    client.create("key")
    client.create("agree", purpose="agree")
    terms = {"issuer": client.get("key")["publicKey"], "subject": "subject"}
    for method, parameters in [
        ("GetKey", {"alias": big}),
        ("GetKey", {"alias": "key", "owner": big}),
        ("GetKey", {"alias": "key", big: 1}),
        ("CreateKey", {"alias": "new", "algorithm": big}),
        ("CreateKey", {"alias": "new", "algorithm": "p256", "policy": {"pinAttempts": 3}, "pin": big}),
        ("ImportKey", {"alias": "new", "privateKey": big}),
        ("SetCertificates", {"alias": "key", "certificates": [big]}),
        ("Sign", {"alias": "key", "digest": big}),
        ("Sign", {"alias": "key", "message": b"m", "reason": big}),
        ("Agree", {"alias": "agree", "peerPublicKey": big}),
        ("BeginLease", {"terms": terms | {"issuer": big}}),
        ("BeginLease", {"terms": terms | {"subject": big}}),
        ("RenewLease", {"terms": terms, "lease": big}),
        (f"{USER}.SetPasscode", {"passcode": big}),
        (f"{USER}.SetPasscode", {"passcode": b"passcode", "recoveryCode": big}),
        (f"{USER}.AnswerPrompt", {"id": big}),
        (f"{ATTESTATION}.GetEndorsement", {"scope": big}),
        (f"{ATTESTATION}.AttestX509", {"alias": "key", "challenge": big}),
        (big, {}),
    ]:
        with pytest.raises(VarlinkError) as caught:
            client.call(method, **parameters)
        what = (method[:50], [name[:50] for name in parameters], str(caught.value)[:200])
        assert not caught.value.name.endswith("BackendUnavailable"), what
        # The refusal does not quote it all.
        assert len(str(caught.value)) < 1024, what
    assert client.aliases() == ["agree", "key"]


@needs_root
def test_a_uid_has_256_connections(file_daemon):
    under_cap(file_daemon, 256)
    held = [file_daemon.connect(ALICE) for _ in range(256)]
    assert all(is_served(client) for client in held)
    with refused("LimitExceeded", limit=256):
        file_daemon.connect(ALICE).status()
    assert is_served(file_daemon.connect(BOB))
    held.pop().close()
    wait_until(lambda: is_served(file_daemon.connect(ALICE)), "a closed connection frees its place")


@needs_root
def test_root_gets_in_when_users_hold_every_other_connection(file_daemon, many_descriptors):
    under_cap(file_daemon, 1536)
    served = sum(is_served(file_daemon.connect(ALICE + n)) for n in range(9) for _ in range(250))
    assert 1024 < served < 2048
    root = file_daemon.connect()
    assert_signs(root, root.create("key"))


def start_large_messages(daemon, uid, count):
    clients = [daemon.connect(uid) for _ in range(count)]
    for client in clients:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            client.socket.sendall(b" " * (2 * MIB - 100))
    return clients


def limits_named_to(clients):
    limits = set()
    for client in have_event(clients, select.POLLIN, DEADLINE):
        with refused("LimitExceeded") as caught:
            client.receive()
        limits.add(caught.value.parameters["limit"])
    return limits


@needs_root
def test_the_unfinished_messages_of_a_uid_take_64_mebibytes(file_daemon):
    under_cap(file_daemon, 256)
    clients = start_large_messages(file_daemon, ALICE, 40)
    assert limits_named_to(clients) == {64 * MIB}
    assert file_daemon.connect(BOB).exchange(padded_call(2 * MIB))["owner"] == f"uid:{BOB}"

    for client in clients:
        client.close()
    wait_until(lambda: is_served(file_daemon.connect(ALICE)), "closed connections give their memory back")
    alice = file_daemon.connect(ALICE)
    for _ in range(40):
        assert alice.exchange(padded_call(2 * MIB))["owner"] == f"uid:{ALICE}"


@needs_root
def test_all_unfinished_messages_take_256_mebibytes_of_which_8_are_kept_for_root(file_daemon):
    under_cap(file_daemon, 768)
    clients = [client for n in range(10) for client in start_large_messages(file_daemon, ALICE + n, 14)]
    assert limits_named_to(clients) == {(256 - 8) * MIB}
    assert file_daemon.connect().exchange(padded_call(2 * MIB))["owner"] == "uid:0"


def test_stalled_callers_are_dropped_and_patient_ones_are_not(tpm_daemon):
    idle, waiting, half_sent, trickling, not_reading = (tpm_daemon.connect() for _ in range(5))
    key = idle.create("key")
    idle.create("seal", "aes256", securityLevel="software")
    slow_command = tpm_daemon.relay.hold(Command.SIGN)
    waiting.send("Sign", alias="key", message=b"m")
    slow_command.wait()
    half_sent.socket.sendall(b'{"method":')
    not_reading.send("Seal", alias="seal", plaintext=bytes(MIB))

    stalled, end = [half_sent, trickling, not_reading], time.monotonic() + DEADLINE
    while stalled:
        assert time.monotonic() < end
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            trickling.socket.send(b" ")
        assert tpm_daemon.client.get("key") == key
        dropped = have_event(stalled, select.POLLRDHUP, 0.5)
        stalled = [client for client in stalled if client not in dropped]

    slow_command.release()
    assert "signature" in waiting.receive()
    assert_signs(idle, key)
