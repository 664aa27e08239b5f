"""Relays in front of a test's own daemon or PostgreSQL, which spoil the Nth request. They are used like FaultyDisk."""

import contextlib
import enum
import json
import socket
import socketserver
import threading

from .client import KEYS, connect


class Break(enum.Enum):
    """What happens to the Nth request."""

    REFUSED = "it fails and has no effect"
    UNANSWERED = "it takes effect, and its connection is cut"
    LAST = "likewise, and all later ones are cut before they arrive"


class _Relay:
    def __init__(self, path, upstream):
        self.path, self._upstream = path, upstream
        self.steps, self._spoiled, self._fault = 0, 0, None
        self._listener = socketserver.ThreadingUnixStreamServer(str(path), lambda near, *_: self._serve(near))
        self._listener.daemon_threads = True
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()

    def spoil(self, number, fault):
        """Counts requests from 1 again."""
        self.steps, self._spoiled, self._fault = 0, number, fault

    def mend(self):
        self._fault = None

    def _serve(self, near):
        is_muted = threading.Event()

        def carry_replies():
            with contextlib.suppress(OSError):
                while (data := far.recv(1 << 16)) and not is_muted.is_set():
                    near.sendall(data)
            with contextlib.suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)

        with contextlib.suppress(OSError), connect(self._upstream) as far, near.makefile("rb") as stream:
            (replies := threading.Thread(target=carry_replies, daemon=True)).start()
            for request, counts in self._requests(stream):
                self.steps += counts
                fault = self._fault if counts and self.steps == self._spoiled else None
                if self._fault is Break.LAST and self.steps > self._spoiled:
                    break
                if fault is Break.REFUSED:
                    near.sendall(self._refusal)
                    break
                if fault:
                    is_muted.set()
                far.sendall(request)
            far.shutdown(socket.SHUT_RDWR)
            replies.join()


class DaemonRelay(_Relay):
    """A request is a Varlink call. A refused one gets the error that a failing TPM gives."""

    _refusal = json.dumps({"error": f"{KEYS}.BackendUnavailable", "parameters": {"reason": "a fault"}}).encode() + b"\0"

    @staticmethod
    def _requests(stream):
        rest = b""
        while data := stream.read1():
            *calls, rest = (rest + data).split(b"\0")
            yield from ((call + b"\0", True) for call in calls)


class PostgreSQLRelay(_Relay):
    """A request is a statement: messages up to a Sync. The server's look for due events, once a second, is none."""

    _refusal = b""

    def __init__(self, folder, cluster):
        super().__init__(folder / ".s.PGSQL.5432", cluster.folder / ".s.PGSQL.5432")

    @staticmethod
    def _requests(stream):
        def sized():
            size = stream.read(4)
            return size + stream.read(max(int.from_bytes(size) - 4, 0))

        yield sized(), False
        statement = b""
        while kind := stream.read(1):
            statement += kind + sized()
            if kind == b"S":
                yield statement, b"WHERE due <=" not in statement
                statement = b""
