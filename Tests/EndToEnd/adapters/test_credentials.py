"""`keystorectl credentials`, with the test in systemd's place. Tests/System has the real one."""

import os
import signal
import socket
import subprocess

import pytest

from support.client import accepts_connections
from support.programs import DEADLINE, end_process, program, wait_until
from support.users import ALICE, User, needs_root

pytestmark = needs_root

TOO_MUCH = bytes((1 << 20) + 1)


class Credentials:
    def __init__(self, daemon):
        self.socket, self.log = daemon.folder / "credentials.sock", daemon.folder / "credentials.log"
        with open(self.log, "wb") as log:
            words = [program("keystorectl"), "credentials", "--socket", self.socket]
            self.process = subprocess.Popen(words, env=daemon.environment, stderr=log)

    def connect(self, address):
        connection = socket.socket(socket.AF_UNIX)
        if address:
            connection.bind(f"\0{os.urandom(8).hex()}/{address}")
        connection.connect(str(self.socket))
        return connection

    def load(self, address):
        return read_all(self.connect(address))


def read_all(connection):
    connection.settimeout(DEADLINE)
    with connection, connection.makefile("rb") as stream:
        return stream.read()


@pytest.fixture
def credentials(file_daemon):
    file_daemon.client.set_secret("db", b"hunter2\n", owner="unit:web.service")
    made = Credentials(file_daemon)
    wait_until(lambda: accepts_connections(made.socket), "it listens")
    yield made
    end_process(made.process)


def test_a_unit_gets_its_own_secret_and_that_is_audited(file_daemon, credentials):
    assert credentials.socket.stat().st_mode & 0o777 == 0o600
    assert credentials.load("unit/web.service/db") == b"hunter2\n"
    event = file_daemon.client.events(limit=1)[0]
    assert [event[each] for each in ["operation", "alias", "owner", "caller"]] == [
        "getSecret",
        "db",
        "unit:web.service",
        "uid:0",
    ]


def test_every_failure_is_answered_with_more_than_systemd_takes(file_daemon, credentials):
    file_daemon.client.set_secret("db", b"root's own")
    for address in [
        "unit/other.service/db",
        "unit/web.service/none",
        "unit/web.service",
        "user/web.service/db",
        "unit//db",
        None,
    ]:
        assert credentials.load(address) == TOO_MUCH
    file_daemon.stop()
    assert credentials.load("unit/web.service/db") == TOO_MUCH
    log = credentials.log.read_text()
    assert "keystorectl secret set db --owner unit:other.service" in log and "Cannot reach keystored" in log


def test_only_root_is_served_whatever_the_sockets_mode(credentials):
    credentials.socket.chmod(0o666)
    alice = User(ALICE)
    try:
        assert read_all(alice.connect(credentials.socket)) == TOO_MUCH
    finally:
        alice.close()
    assert "not root" in credentials.log.read_text()


def test_a_stop_waits_for_an_answer_that_is_under_way(file_daemon, credentials):
    file_daemon.client.set_secret("large", value := os.urandom(900_000), owner="unit:web.service")
    connection = credentials.connect("unit/web.service/large")
    first = connection.recv(1)
    credentials.process.send_signal(signal.SIGTERM)
    assert first + read_all(connection) == value
    assert credentials.process.wait(DEADLINE) == 0
