"""A relay that records, delays, holds, fails and rewrites the TPM commands of programs.

It stands in front of the resource manager, so it sees no swaps, and a command that it holds keeps nobody else from the
chip. Programs reach it through relay_tcti.c, which describes the packets.
"""

import contextlib
import enum
import select
import socket
import socketserver
import struct
import threading
from dataclasses import dataclass

from .programs import DEADLINE, c_library

HEADER = struct.Struct(">HII")
_NO_SESSIONS = 0x8001
_IO_ERROR = b"!"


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
    ACTIVATE_CREDENTIAL = 0x147
    CERTIFY = 0x148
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
    POLICY_SIGNED = 0x160
    CONTEXT_LOAD = 0x161
    CONTEXT_SAVE = 0x162
    ENCRYPT_DECRYPT = 0x164
    FLUSH_CONTEXT = 0x165
    LOAD_EXTERNAL = 0x167
    READ_PUBLIC = 0x173
    START_AUTH_SESSION = 0x176
    GET_CAPABILITY = 0x17A
    GET_RANDOM = 0x17B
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
    CONTEXT_GAP = 0x901
    OBJECT_MEMORY = 0x902
    YIELDED = 0x908
    CANCELED = 0x909
    TESTING = 0x90A
    REFERENCE_H0 = 0x910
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


def message(code, body=b""):
    """A command or a response without sessions."""
    return HEADER.pack(_NO_SESSIONS, HEADER.size + len(body), code) + body


def failure(response_code):
    return message(response_code)


class _Server(socketserver.ThreadingUnixStreamServer):
    socket_type = socket.SOCK_SEQPACKET


class Relay:
    def __init__(self, folder, manager):
        folder.mkdir()
        self.socket = folder / "socket"
        self.tcti = f"{c_library('relay_tcti')}:{self.socket}"
        self.exchanges = []
        self._manager = manager
        self._rules = []
        self._holds = []
        self._spaces = {}
        self._serving = threading.local()
        self._lock = threading.Lock()
        self._server = _Server(str(self.socket), self._serve)
        self.socket.chmod(0o666)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01])
        self._thread.start()

    def close(self):
        self.restore()
        self._server.shutdown()
        with self._lock:
            for connection in self._spaces:
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()
        self._thread.join()

    def close_abandoned(self):
        """Closes the spaces of programs that have ended, as the kernel does before anyone sees them end."""
        with self._lock:
            for connection, space in self._spaces.items():
                hangups = select.poll()
                hangups.register(connection, select.POLLHUP)
                if hangups.poll(0):
                    self._manager.close(space)

    @contextlib.contextmanager
    def recording(self):
        """Yields a list that holds, once the block ends, the exchanges that began within it."""
        start, recorded = len(self.exchanges), []
        yield recorded
        recorded += self.exchanges[start:]

    def intercept(self, code, action, times=None):
        """Answers with `action(command)`, which may call `forward`. Empty is an I/O error, and None is silence."""
        rule = Rule(code, times, action)
        with self._lock:
            self._rules.append(rule)
        return rule

    def fail(self, code, response_code, times=None):
        return self.intercept(code, lambda _: failure(response_code), times)

    def break_at(self, code):
        """From that command on the chip is in failure mode, where it only says what it is."""

        def action(_):
            self.intercept(Command.GET_CAPABILITY, self.forward)
            self.fail(None, Response.FAILURE)
            return failure(Response.FAILURE)

        return self.intercept(code, action, times=1)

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
        """Runs a command in the space of the program that is being answered, or else in a new one."""
        if space := getattr(self._serving, "space", None):
            return self._manager.run(space, command)
        space = self._manager.open()
        response = self._manager.run(space, command)
        self._manager.close(space)
        return response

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
        with self._lock:
            self._serving.space = self._spaces[connection] = self._manager.open()
        try:
            with contextlib.suppress(ConnectionError):
                # The device's TCTI sends this at each open, to learn whether it may read a response in parts.
                connection.send(self.forward(message(Command.GET_RANDOM, (8).to_bytes(2))) or _IO_ERROR)
                while command := connection.recv(4096):
                    exchange = Exchange(command)
                    self.exchanges.append(exchange)
                    if (response := self._action(exchange.code)(command)) is not None:
                        exchange.response = response
                        connection.send(response or _IO_ERROR)
        finally:
            self._manager.close(self._serving.space)
            with self._lock:
                del self._spaces[connection]
