"""Connections that the kernel attributes to another uid."""

import os
import socket
import subprocess
import sys

import pytest

from .programs import DEADLINE, end_process

# None of these needs a passwd entry.
ALICE, BOB, CAROL = 42001, 42002, 42003

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as root or as another user needs root")

# The interpreter may lie where only root can read, so it starts first and changes uid afterwards.
_CONNECTOR = """
import array, os, socket, sys
channel, uid = socket.socket(fileno=0), int(sys.argv[1])
os.setgroups([]); os.setresgid(uid, uid, uid); os.setresuid(uid, uid, uid)
while path := channel.recv(4096):
    with socket.socket(socket.AF_UNIX) as connection:
        if error := connection.connect_ex(path):
            channel.send(b"%d" % error)
        else:
            socket.send_fds(channel, [b"0"], [connection.fileno()])
"""


class User:
    """A process of one uid that connects on request and hands the connection over.

    It stays alive, because the daemon may look at the process behind a connection.
    """

    def __init__(self, uid):
        if os.geteuid() != 0:
            pytest.skip("connecting as another user needs root")
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._channel.settimeout(DEADLINE)
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-I", "-S", "-c", _CONNECTOR, str(uid)], stdin=theirs)

    def connect(self, path):
        self._channel.send(os.fsencode(path))
        answer, descriptors, _, _ = socket.recv_fds(self._channel, 16, 1)
        if not descriptors:
            raise OSError(int(answer), os.strerror(int(answer)), str(path))
        return socket.socket(fileno=descriptors[0])

    def close(self):
        self._channel.close()
        end_process(self._process)
