"""A registration that would replace a passkey is cut off at each of its calls to the daemon."""

import contextlib
import itertools
import threading

import pytest
from fido2 import cbor

from support.faulty_sockets import Break, DaemonRelay
from support.passkeys import CANCEL, CBOR, ERR, ES256, HASH, PING, Authenticator
from support.programs import DEADLINE

REQUEST = b"\x01" + cbor.encode({1: HASH, 2: {"id": "example.com"}, 3: {"id": b"1"}, 4: ES256, 7: {"rk": True}})


class Relay(DaemonRelay):
    """It tells the test of each call before passing it on."""

    def before(self, call):
        pass

    def _requests(self, stream):
        for call, counts in super()._requests(stream):
            self.before(call)
            yield call, counts


@pytest.fixture
def relay(daemon):
    with contextlib.closing(Relay(daemon.folder / "between", daemon.socket)) as made:
        daemon.variables["KEYSTORED_SOCKET"] = str(made.path)
        yield made


@pytest.fixture
def authenticator(daemon, relay):
    with contextlib.closing(Authenticator(daemon)) as made:
        yield made.start()


def passkeys(daemon):
    return {bytes.fromhex(key["id"]) for key in daemon.client.keys(prefix="passkeys/example.com/")}


@pytest.mark.parametrize("fault", [Break.REFUSED, Break.UNANSWERED])
def test_a_site_that_gets_an_error_keeps_its_passkey_and_gains_none(authenticator, daemon, relay, fault):
    authenticator.register("example.com")
    connection = authenticator.connect()
    channel = connection.open_channel()
    statuses = set()
    for number in itertools.count(1):
        before = passkeys(daemon)
        relay.spoil(number, fault)
        approvals = []

        def answer(call, number=number, approvals=approvals):
            if b'.Sign"' in call and not (relay.steps + 1 == number and fault is Break.REFUSED):
                approvals.append(authenticator.begin(authenticator.allow))

        relay.before = answer
        connection.send(channel, CBOR, REQUEST)
        reply = connection.receive()[2]
        for approval in approvals:
            approval.result(DEADLINE)
        statuses.add(reply[0])
        if reply[0]:
            assert passkeys(daemon) == before
        else:
            assert cbor.decode(reply[1:])[2][55:87] in passkeys(daemon)
        if relay.steps < number:
            break
    assert statuses == {0, ERR.OTHER}


def test_a_cancel_that_comes_with_the_renaming_keeps_the_old_passkey(authenticator, daemon, relay):
    old = authenticator.register("example.com").credential_id
    connection = authenticator.connect()
    channel = connection.open_channel()
    is_renaming, is_cancelled = threading.Event(), threading.Event()

    def hold(call):
        if b"RenameKey" in call:
            is_renaming.set()
            is_cancelled.wait(DEADLINE)

    relay.before = hold
    connection.send(channel, CBOR, REQUEST)
    authenticator.allow()
    assert is_renaming.wait(DEADLINE)
    connection.send(channel, CANCEL)
    connection.send(channel, PING)
    assert connection.receive()[2] == bytes([ERR.CHANNEL_BUSY])
    is_cancelled.set()
    assert connection.receive()[2] == bytes([ERR.KEEPALIVE_CANCEL])
    assert passkeys(daemon) == {old}
