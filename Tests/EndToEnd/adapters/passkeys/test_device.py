"""CTAPHID over the socket, with several connections and with bad input."""

import random
import stat

from fido2 import cbor

from support.passkeys import CANCEL, CBOR, ERR, ERROR, HASH, INIT, KEEPALIVE, PING, Site

LOGIN = b"\x02" + cbor.encode({1: "example.com", 2: HASH})


def begin_login(authenticator):
    connection = authenticator.connect()
    channel = connection.open_channel()
    connection.send(channel, CBOR, LOGIN)
    return connection, channel, authenticator.prompter.next_prompt()


def test_the_socket_is_the_users_alone_and_carries_the_largest_message(authenticator):
    assert stat.S_IMODE(authenticator.socket.stat().st_mode) == 0o600
    message = random.Random(1).randbytes(7609)
    assert authenticator.device().ping(message) == message


def test_another_connection_is_told_busy_and_can_neither_hear_nor_cancel(authenticator):
    first, channel, prompt = begin_login(authenticator)
    assert first.receive(skipping=None) == (channel, KEEPALIVE, b"\x02")
    second = authenticator.connect()
    own = second.open_channel()
    second.send(channel, CANCEL)
    second.send(own, PING, b"hello")
    assert second.receive(skipping=None) == (own, ERROR, bytes([ERR.CHANNEL_BUSY]))
    authenticator.daemon.client.approve(prompt)
    assert first.receive() == (channel, CBOR, bytes([ERR.NO_CREDENTIALS]))
    second.send(own, PING, b"hello")
    assert second.receive(skipping=None) == (own, PING, b"hello")


def test_a_client_that_leaves_or_starts_anew_ends_its_prompt(authenticator):
    connection, channel, prompt = begin_login(authenticator)
    connection.send(channel, INIT, b"a nonce!")
    connection.send(channel, CBOR, LOGIN)
    assert authenticator.prompter.next_ended() == prompt["id"]
    connection.close()

    connection, channel, _ = begin_login(authenticator)
    connection.send(channel, CANCEL)
    assert connection.receive() == (channel, CBOR, bytes([ERR.KEEPALIVE_CANCEL]))


def test_packets_of_another_size_and_a_stray_cancel_get_no_reply(authenticator):
    connection = authenticator.connect()
    channel = connection.open_channel()
    ping = channel.to_bytes(4) + bytes([PING, 0, 0])
    for packet in [b"", b"\xff", ping, ping.ljust(63, b"\0"), ping.ljust(65, b"\0"), ping.ljust(70_000, b"\0")]:
        connection.write_packet(packet)
    connection.send(channel, CANCEL)
    connection.send(channel, PING, b"last")
    assert connection.receive() == (channel, PING, b"last")


def test_a_half_sent_message_is_dropped(authenticator):
    connection = authenticator.connect()
    channel = connection.open_channel()
    connection.write_packet((channel.to_bytes(4) + bytes([PING, 1, 0])).ljust(64, b"\0"))
    assert connection.receive() == (channel, ERROR, bytes([ERR.TIMEOUT]))
    assert authenticator.device().ping(b"hello") == b"hello"


def test_damaged_requests_get_errors_and_a_deaf_client_holds_up_nobody(authenticator):
    chance = random.Random(2)
    connection = authenticator.connect()
    channel = connection.open_channel()
    for _ in range(300):
        request = chance.choice([LOGIN[: chance.randrange(1, len(LOGIN))], b"\x01" + chance.randbytes(200)])
        connection.send(channel, CBOR, request)
        assert connection.receive()[2] in (bytes([ERR.INVALID_CBOR]), bytes([ERR.MISSING_PARAMETER]))
    for _ in range(3000):
        connection.write_packet(channel.to_bytes(4) + chance.randbytes(60))
    site = Site(authenticator)
    site.register("alice")
    assert site.log_in() == "alice"


def test_the_65th_connection_is_turned_away(authenticator):
    assert all(authenticator.connect().open_channel() for _ in range(64))
    assert authenticator.connect().read_packet() == b""
    assert "64 are connected" in authenticator.log
