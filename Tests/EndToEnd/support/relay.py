"""A relay in front of swtpm that records, delays, holds, fails and rewrites TPM commands.

The swtpm TCTI opens a connection for each command, and so does the relay, which leaves the chip free for tpm2-tools
in between. Its control channel is not relayed.
"""

import contextlib
import enum
import socket
import socketserver
import struct
import threading
from dataclasses import dataclass

from .client import connect
from .programs import DEADLINE

HEADER = struct.Struct(">HII")
_NO_SESSIONS = 0x8001


class Command(enum.IntEnum):
    """TPM_CC values."""

    EVICT_CONTROL = 0x120
    NV_UNDEFINE_SPACE = 0x122
    CLEAR = 0x126
    HIERARCHY_CHANGE_AUTH = 0x129
    NV_DEFINE_SPACE = 0x12A
    CREATE_PRIMARY = 0x131
    NV_WRITE = 0x137
    DICTIONARY_ATTACK_LOCK_RESET = 0x139
    DICTIONARY_ATTACK_PARAMETERS = 0x13A
    POLICY_SECRET = 0x151
    CREATE = 0x153
    ECDH_ZGEN = 0x154
    HMAC = 0x155
    IMPORT = 0x156
    LOAD = 0x157
    RSA_DECRYPT = 0x159
    HMAC_START = 0x15B
    SEQUENCE_UPDATE = 0x15C
    SIGN = 0x15D
    UNSEAL = 0x15E
    CONTEXT_LOAD = 0x161
    CONTEXT_SAVE = 0x162
    ENCRYPT_DECRYPT = 0x164
    FLUSH_CONTEXT = 0x165
    READ_PUBLIC = 0x173
    START_AUTH_SESSION = 0x176
    GET_CAPABILITY = 0x17A
    TEST_PARMS = 0x18A
    ENCRYPT_DECRYPT_2 = 0x193


class Response(enum.IntEnum):
    """TPM_RC values."""

    SUCCESS = 0
    ATTRIBUTES = 0x082
    KEY_SIZE = 0x087
    CURVE = 0x0A6
    FAILURE = 0x101
    COMMAND_CODE = 0x143
    NV_SPACE = 0x14B
    OBJECT_MEMORY = 0x902
    YIELDED = 0x908
    CANCELED = 0x909
    TESTING = 0x90A
    NV_RATE = 0x920
    RETRY = 0x922
    NV_UNAVAILABLE = 0x923


@dataclass
class Exchange:
    """A command, and the response that the daemon got: empty while there is none."""

    command: bytes
    response: bytes = b""

    @property
    def code(self):
        return HEADER.unpack_from(self.command)[2]

    @property
    def succeeded(self):
        return bool(self.response) and HEADER.unpack_from(self.response)[2] == Response.SUCCESS

    def __repr__(self):
        name = next((command.name for command in Command if command == self.code), hex(self.code))
        return f"{name}->{self.response[6:10].hex()}"


@dataclass
class Rule:
    """What the relay does with the next `times` commands of a code. None means any code, or without end."""

    code: int | None
    times: int | None
    action: object
    hits: int = 0


class Hold:
    """Keeps a command, or its response, from going on until it is released."""

    def __init__(self):
        self._arrived = threading.Event()
        self._released = threading.Event()

    def wait(self):
        assert self._arrived.wait(DEADLINE), "the command to hold never came"

    def release(self):
        self._released.set()

    def block(self):
        self._arrived.set()
        self._released.wait()


def failure(response_code):
    return HEADER.pack(_NO_SESSIONS, HEADER.size, response_code)


def _read_message(connection):
    """One TPM command or response; empty if the peer hangs up first."""
    message, size = b"", HEADER.size
    while len(message) < size:
        if not (chunk := connection.recv(size - len(message))):
            return b""
        message += chunk
        if len(message) >= HEADER.size:
            size = HEADER.unpack_from(message)[1]
    return message


class Relay:
    def __init__(self, folder, tpm):
        folder.mkdir()
        self.tcti = f"swtpm:path={folder / 'socket'}"
        self.exchanges = []
        self._tpm = tpm
        self._rules = []
        self._holds = []
        self._lock = threading.Lock()
        (folder / "socket.ctrl").symlink_to(tpm.control)
        self._server = socketserver.ThreadingUnixStreamServer(str(folder / "socket"), self._serve)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01])
        self._thread.start()

    def close(self):
        self.restore()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    @contextlib.contextmanager
    def recording(self):
        """Yields a list that holds, once the block ends, the exchanges that began within it."""
        start, recorded = len(self.exchanges), []
        yield recorded
        recorded += self.exchanges[start:]

    def intercept(self, code, action, times=None):
        """Answers with `action(command)`, which may call `forward`. An empty answer drops the connection."""
        rule = Rule(code, times, action)
        with self._lock:
            self._rules.append(rule)
        return rule

    def fail(self, code, response_code, times=None):
        return self.intercept(code, lambda _: failure(response_code), times)

    def lose_response(self, code, times=1):
        """The chip runs the command, and the daemon never hears how it went."""
        return self.intercept(code, lambda command: self.forward(command)[:0], times)

    def rewrite(self, code, command=bytes, response=bytes, times=None):
        return self.intercept(code, lambda original: response(self.forward(command(original))), times)

    def delay(self, code, seconds, times=None):
        hold = self._new_hold()

        def action(command):
            hold._released.wait(seconds)
            return self.forward(command)

        return self.intercept(code, action, times)

    def hold(self, code=None, after_running=False):
        """Holds the next such command, before the chip sees it or after it has run."""
        hold = self._new_hold()

        def action(command):
            response = self.forward(command) if after_running else None
            hold.block()
            return response or self.forward(command)

        self.intercept(code, action, times=1)
        return hold

    def restore(self):
        """Drops every rule and releases everything held."""
        with self._lock:
            self._rules.clear()
        for hold in self._holds:
            hold.release()

    def forward(self, command):
        with connect(self._tpm.socket) as chip:
            chip.settimeout(DEADLINE)
            chip.sendall(command)
            return _read_message(chip)

    def _new_hold(self):
        self._holds.append(Hold())
        return self._holds[-1]

    def _action(self, code):
        with self._lock:
            for rule in self._rules:
                if rule.code in (None, code) and rule.hits != rule.times:
                    rule.hits += 1
                    return rule.action
        return self.forward

    def _serve(self, connection: socket.socket, *_):
        # A chip without power, or a daemon that was killed, ends the connection as it would without the relay.
        with contextlib.suppress(OSError):
            while command := _read_message(connection):
                exchange = Exchange(command)
                self.exchanges.append(exchange)
                exchange.response = self._action(exchange.code)(command)
                if not exchange.response:
                    return
                connection.sendall(exchange.response)
