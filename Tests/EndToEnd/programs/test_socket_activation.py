"""The three programs that take a socket from systemd."""

import socket
import subprocess

import pytest

from support.client import accepts_connections
from support.judges import assert_signs
from support.programs import DEADLINE, end_process, program, wait_until


def test_the_daemon_serves_the_socket_that_it_is_passed(new_daemon):
    daemon = new_daemon("file")
    command = ["systemd-socket-activate", "-E", "DBUS_SYSTEM_BUS_ADDRESS", "--listen", daemon.socket]
    command += daemon.command_line(socket=daemon.folder / "unused")
    daemon.command_line = lambda: command
    client = daemon.start().client
    assert_signs(client, client.create("key"))
    assert daemon.stop() == 0
    assert daemon.socket.exists() and not accepts_connections(daemon.socket)
    assert not (daemon.folder / "unused").exists()


@pytest.mark.parametrize("name", ["keystored", "keystored-prints", "agent"])
def test_a_socket_of_another_type_is_refused(new_daemon, name):
    daemon = new_daemon("file")
    command = {
        "keystored": daemon.command_line(),
        "keystored-prints": [program("keystored-prints"), "--prints-dir", daemon.folder],
        "agent": [program("keystorectl"), "ssh-agent"],
    }[name]
    path = daemon.folder / "passed"
    activator = ["systemd-socket-activate", "-E", "DBUS_SYSTEM_BUS_ADDRESS", "-E", "KEYSTORED_SOCKET", "--datagram"]
    process = subprocess.Popen([*activator, "--listen", path, *command], env=daemon.environment, stderr=subprocess.PIPE)
    try:
        wait_until(path.exists, "the activator listens")
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as caller:
            caller.sendto(b"wake", str(path))
        assert b"must be one ListenStream=" in process.communicate(timeout=DEADLINE)[1]
        assert process.returncode == 1
    finally:
        end_process(process)
