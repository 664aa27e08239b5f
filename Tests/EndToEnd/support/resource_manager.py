"""A model of the kernel's TPM resource manager, /dev/tpmrm0. The system tests compare it with Debian's kernel.

Each open connection has a space of three objects and three sessions. All of them are loaded before each of its
commands and saved afterwards, so a command costs 1, plus 3 for each object and 2 for each session that the space holds.

One lock covers a command with its swaps, and so does one connection to swtpm, which serves one at a time. Tools that
go straight to the chip therefore get their turn between two commands, when nothing is loaded.
"""

import contextlib
import struct
import threading
import time
from dataclasses import dataclass, field

from .client import connect
from .programs import DEADLINE
from .relay import HEADER, Command, Exchange, Response, failure, message

SLOTS = 3
# TPM_RC_COMMAND_CODE, in the layer of a resource manager.
NO_SUCH_COMMAND = 0xB0000 | Response.COMMAND_CODE
# TPM_RC_HANDLE, for the first parameter.
_NO_SUCH_CONTEXT = 0x1CB
_TRANSIENT, _SESSIONS = 0x80, (0x02, 0x03)
_VIRTUAL_HANDLES = [0x80FFFFFF - slot for slot in range(SLOTS)]
_CAP_HANDLES, _CAP_COMMANDS = 1, 2
# The seconds that the kernel waits before each time that it sends a command to a busy chip.
_PAUSES = [0, *(0.02 * 2**n for n in range(7))]


class _SwapError(OSError):
    """The kernel gives the program an errno in place of a response."""


@dataclass
class _Slot:
    """An object or a session. An object has a handle in the chip only while it is loaded."""

    handle: int | None
    context: bytes = b""


@dataclass(eq=False)
class Space:
    objects: list = field(default_factory=lambda: [None] * SLOTS)
    sessions: list = field(default_factory=lambda: [None] * SLOTS)

    def copy(self):
        tables = (self.objects, self.sessions)
        return Space(*([slot and _Slot(slot.handle, slot.context) for slot in table] for table in tables))

    def virtual_handle(self, handle):
        pairs = zip(_VIRTUAL_HANDLES, self.objects, strict=True)
        return next((virtual for virtual, slot in pairs if slot and slot.handle == handle), None)


def _word(data, at=HEADER.size):
    return int.from_bytes(data[at : at + 4])


def _with_word(data, at, value):
    return data[:at] + value.to_bytes(4) + data[at + 4 :]


def _code(data):
    return HEADER.unpack_from(data)[2]


def _listed(response):
    return [word for (word,) in struct.iter_unpack(">I", response[HEADER.size + 9 :])]


def _listing(capability, words, has_more):
    return message(Response.SUCCESS, struct.pack(f">?II{len(words)}I", has_more, capability, len(words), *words))


class ResourceManager:
    """A test may set these at any time:

    - `lacking`: the codes of commands that the chip does not have.
    - `command_time`: the seconds added to each command that reaches the chip.
    - `context_gap`: how many saves the oldest saved session may fall behind before no other can be saved.
    - `failing_swaps`: how many of the next swaps fail before their command runs. An empty space needs no swap.
    - `forgets_lost_sessions`: whether a space goes on without a session that was flushed, as in Debian 13's kernel.
    """

    def __init__(self, tpm):
        self.lacking = set()
        self.command_time = 0
        self.context_gap = None
        self.failing_swaps = 0
        self.forgets_lost_sessions = False
        self._tpm = tpm
        self._lock = threading.Lock()
        self._chip = None
        self._attributes = {}
        self._spaces = set()
        self._recordings = {}
        self._saves = 0
        # By a session's index in the chip, the number of the save that it lies in.
        self._saved_at = {}

    @property
    def objects(self):
        """How many objects all connections hold."""
        with self._lock:
            return sum(slot is not None for space in self._spaces for slot in space.objects)

    @property
    def sessions(self):
        """How many sessions all connections hold."""
        with self._lock:
            return sum(slot is not None for space in self._spaces for slot in space.sessions)

    @contextlib.contextmanager
    def recording(self):
        """Yields a list of the exchanges that reach the chip within the block, whoever sends them."""
        recorded = []
        with self._lock:
            self._recordings[id(recorded)] = recorded
        try:
            yield recorded
        finally:
            with self._lock:
                del self._recordings[id(recorded)]

    def open(self):
        space = Space()
        with self._lock:
            self._spaces.add(space)
        return space

    def close(self, space):
        """Flushes the space's sessions, unless it is closed already."""
        with self._lock:
            if space in self._spaces:
                self._spaces.remove(space)
                if any(space.sessions):
                    with contextlib.suppress(OSError), self._connected():
                        self._flush(space.sessions)

    def run(self, space, command):
        """The response. It is empty if a swap fails, the chip is off or the space is closed."""
        with self._lock, contextlib.suppress(OSError), self._connected():
            if space in self._spaces:
                return self._run(space, command)
        return b""

    def _run(self, space, command):
        if not self._attributes:
            self._read_attributes()
        if _code(command) in self.lacking or _code(command) not in self._attributes:
            return failure(NO_SUCH_COMMAND)
        # A failure flushes the sessions and leaves them in the space. If it had any, every later swap fails too.
        work = space.copy()
        try:
            self._swap_in(work)
            response = self._send(self._to_chip(work, command))
            if _code(response) == Response.SUCCESS:
                response = self._from_chip(work, command, response)
            self._swap_out(work)
        except _SwapError:
            self._flush(work.objects + work.sessions)
            raise
        space.objects, space.sessions = work.objects, work.sessions
        return response

    def _read_attributes(self):
        """The kernel does this at boot, so it is not recorded."""
        question = message(Command.GET_CAPABILITY, struct.pack(">3I", _CAP_COMMANDS, 0, 256))
        self._attributes = {word & 0xFFFF: word for word in _listed(self._transfer(question))}

    def _swap_in(self, space):
        for slot in filter(None, space.objects):
            response = self._load(slot.context)
            if _code(response) != Response.SUCCESS:
                raise _SwapError
            slot.handle = _word(response)
        for index, slot in enumerate(space.sessions):
            code = _code(self._load(slot.context)) if slot else Response.SUCCESS
            if code == _NO_SUCH_CONTEXT and self.forgets_lost_sessions:
                space.sessions[index] = None
            elif code != Response.SUCCESS:
                # Debian 12's kernel flushes everything twice on this path.
                self._flush(space.objects + space.sessions)
                raise _SwapError

    def _load(self, context):
        refusal = Response.OBJECT_MEMORY if self.failing_swaps else None
        self.failing_swaps -= bool(refusal)
        return self._send(message(Command.CONTEXT_LOAD, context), refusal)

    def _swap_out(self, space):
        for table in (space.objects, space.sessions):
            for index, slot in enumerate(table):
                if not slot:
                    continue
                response = self._send(message(Command.CONTEXT_SAVE, slot.handle.to_bytes(4)))
                if _code(response) == Response.REFERENCE_H0:
                    table[index] = None
                    continue
                if _code(response) != Response.SUCCESS:
                    raise _SwapError
                slot.context = response[HEADER.size :]
                if table is space.objects:
                    self._flush([slot])
                    slot.handle = None

    def _flush(self, slots):
        for slot in slots:
            if slot and slot.handle:
                self._send(message(Command.FLUSH_CONTEXT, slot.handle.to_bytes(4)))

    def _to_chip(self, space, command):
        """The command with the chip's handles in place of the virtual ones."""
        # FlushContext takes its handle as a parameter.
        count = 1 if _code(command) == Command.FLUSH_CONTEXT else self._attributes[_code(command)] >> 25 & 7
        slots = dict(zip(_VIRTUAL_HANDLES, space.objects, strict=True))
        for at in range(HEADER.size, HEADER.size + 4 * count, 4):
            if _word(command, at) >> 24 == _TRANSIENT:
                if not (slot := slots.get(_word(command, at))):
                    raise _SwapError
                command = _with_word(command, at, slot.handle)
        return command

    def _from_chip(self, space, command, response):
        """A good response as the program sees it. The space takes in any new object or session."""
        if _code(command) == Command.GET_CAPABILITY and command[:2] == response[:2] == b"\x80\x01":
            return self._capability(space, command, response)
        if not self._attributes[_code(command)] >> 28 & 1:
            return response
        new = _Slot(_word(response))
        table = space.objects if new.handle >> 24 == _TRANSIENT else space.sessions
        if all(table):
            self._flush([new])
            raise _SwapError
        table[table.index(None)] = new
        return _with_word(response, HEADER.size, space.virtual_handle(new.handle) or new.handle)

    def _capability(self, space, command, response):
        capability, first, count = struct.unpack_from(">3I", command, HEADER.size)
        if capability == _CAP_HANDLES:
            handles = [space.virtual_handle(each) if each >> 24 == _TRANSIENT else each for each in _listed(response)]
            return _listing(capability, [each for each in handles if each is not None], response[HEADER.size])
        if capability == _CAP_COMMANDS:
            words = [word for code, word in self._attributes.items() if code >= first and code not in self.lacking]
            return _listing(capability, words[:count], len(words) > count)
        return response

    def _send(self, command, refusal=None):
        """One command to the chip, and again while that is busy. With a refusal, that is the chip's answer."""
        if self._exceeds_gap(command):
            refusal = Response.CONTEXT_GAP
        for pause in _PAUSES:
            if pause or self.command_time:
                time.sleep(pause + self.command_time)
            exchange = Exchange(command, failure(refusal) if refusal else self._transfer(command))
            for recorded in self._recordings.values():
                recorded.append(exchange)
            if _code(exchange.response) not in (Response.RETRY, Response.TESTING):
                break
        self._note_saved_sessions(exchange)
        return exchange.response

    def _exceeds_gap(self, command):
        if self.context_gap is None or _code(command) != Command.CONTEXT_SAVE or not self._saved_at:
            return False
        is_loaded_session = command[HEADER.size] in _SESSIONS and _word(command) & 0xFFFFFF not in self._saved_at
        return is_loaded_session and self._saves - min(self._saved_at.values()) >= self.context_gap

    def _note_saved_sessions(self, exchange):
        if exchange.code == Command.FLUSH_CONTEXT or exchange.code == Command.CONTEXT_SAVE and exchange.succeeded:
            handle = _word(exchange.command)
        elif exchange.code in (Command.CONTEXT_LOAD, Command.START_AUTH_SESSION) and exchange.succeeded:
            handle = _word(exchange.response)
        else:
            return
        if handle >> 24 in _SESSIONS:
            self._saved_at.pop(handle & 0xFFFFFF, None)
            if exchange.code == Command.CONTEXT_SAVE:
                self._saves += 1
                self._saved_at[handle & 0xFFFFFF] = self._saves

    @contextlib.contextmanager
    def _connected(self):
        with connect(self._tpm.socket) as self._chip:
            self._chip.settimeout(DEADLINE)
            yield

    def _transfer(self, command):
        self._chip.sendall(command)
        response = b""
        while len(response) < HEADER.size or len(response) < HEADER.unpack_from(response)[1]:
            if not (chunk := self._chip.recv(4096)):
                raise ConnectionError
            response += chunk
        return response
