"""The daemon, its chip and its users, and what the soak knows of their state."""

import collections
import contextlib
import select
import threading
from pathlib import Path
from typing import Any

from support.client import Client, VarlinkError, frame
from support.daemon import Daemon
from support.gates import NO_DELAYS
from support.ssh_agent import Agent
from support.users import ALICE, BOB, CAROL, User

from .authenticator import Authenticator
from .tally import History, Promise, Tally, Watch

Fields = dict[str, Any]
# A secret's value and the one before it. Both are None if there is no such secret.
Values = tuple[bytes | None, bytes | None]

OK, LOST = "ok", "lost"
# In the ledger: a change whose reply never came, which may or may not have been made.
IN_DOUBT = object()


class Account:
    def __init__(self, uid: int, has_passcode: bool = False) -> None:
        self.uid = uid
        self.has_passcode = has_passcode
        # None while it is changing.
        self.locked = History(False)
        # By alias: the key, None once it is deleted, or IN_DOUBT. Only one client at a time changes an alias.
        self.ledger: dict[str, Any] = {}
        # By name: what the secret may hold. That is more than one thing only after a reply was lost.
        self.secrets: dict[str, set[Values]] = {}
        # The recovery code. None before the first, and while the reply to NewCode is lost.
        self.code: str | None = None
        # The keys that all its clients use at once, and that nobody deletes.
        self.plain_keys: list[Fields] = []
        self.lockable_keys: list[Fields] = []
        self.asking_keys: list[Fields] = []
        self.ssh_keys: list[Fields] = []
        self._process = User(uid)
        self._lock = threading.Lock()

    def connect(self, path: Path) -> Any:
        with self._lock:
            return self._process.connect(path)

    def close(self) -> None:
        self._process.close()


class World:
    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        def closing(thing: Any) -> Any:
            return cleanup.enter_context(contextlib.closing(thing))

        self.tally = Tally()
        self.daemon = closing(Daemon(folder / "daemon", "tpm"))
        # The relay would keep every command.
        self.daemon.relay.exchanges = collections.deque(maxlen=0)
        self.agent = closing(Agent(self.daemon))
        self.spare = closing(Daemon(folder / "spare", "file"))
        self.root: Account = closing(Account(0))
        # Each of these has many clients, and the director turns its lock.
        self.crowded: list[Account] = [self.root, *(closing(Account(uid, uid != CAROL)) for uid in (ALICE, BOB, CAROL))]
        # Each of these has one client, which turns the lock itself.
        self.pipeliners: list[Account] = [closing(Account(CAROL + number)) for number in (2, 3)]
        self.surfer: Account = closing(Account(CAROL + 4, has_passcode=True))
        self.accounts = [*self.crowded, *self.pipeliners, self.surfer]
        self.outsider: Account = closing(Account(CAROL + 1))
        self.authenticator: Authenticator = closing(Authenticator(self.daemon, self.surfer.uid))
        self.running, self.powered = History(True), History(True)
        # By key id: an earlier input with its result, which the key must still agree with.
        self.samples: dict[str, Any] = {}

    def policy(self, guards: int = 16) -> str:
        groups = " ".join(str(account.uid) for account in self.accounts)
        return f"{NO_DELAYS}AllowGroups={groups}\nMaxTPMGuards={guards}\n"


class Line:
    """A connection that is made again when needed, and that judges how each of its calls ends."""

    _running: Watch

    def __init__(self, world: World, account: Account) -> None:
        self.world, self.account = world, account
        self.client: Any = None

    def close(self) -> None:
        if self.client:
            self.client.close()
        self.client = None

    def send(self, method: str, **parameters: Any) -> None:
        self.write(f"{method} {parameters.get('alias', parameters.get('name', ''))}", frame(method, **parameters))

    def write(self, what: str, calls: bytes) -> None:
        self._what = f"{what} of uid {self.account.uid}"
        self._powered = self.world.powered.watch()
        if self.client and False in self._running():
            self.close()
        # Reading the reply shows what became of the call.
        with contextlib.suppress(ConnectionError, FileNotFoundError):
            if not self.client:
                self._running = self.world.running.watch()
                self.client = Client(self.account.connect(self.world.daemon.socket))
            self.client.socket.sendall(calls)

    def has_news(self) -> bool:
        """Waits a moment for a reply that may never come. A lost connection counts."""
        if not self.client or self.client.has_read_ahead:
            return True
        poll = select.poll()
        poll.register(self.client.socket, select.POLLIN)
        return bool(poll.poll(200))

    def receive(self, *expected: str) -> tuple[str, Fields]:
        """Returns OK, LOST or an error's short name, and the reply. The caller judges the errors that it expects."""
        try:
            outcome, reply = (OK, self.client.receive()) if self.client else (LOST, {})
        except VarlinkError as error:
            outcome, reply = error.name.rpartition(".")[2], error.parameters
        except ConnectionError:
            outcome, reply = LOST, {}
        if outcome == LOST:
            self.close()
            is_due = False in self._running()
        else:
            is_due = outcome in (OK, *expected) or (outcome == "BackendUnavailable" and False in self._powered())
        self.world.tally.check(Promise.ERRORS, is_due, f"{self._what}: {outcome} {'' if is_due else reply}")
        return outcome, reply

    def call(self, method: str, *expected: str, **parameters: Any) -> tuple[str, Fields]:
        self.send(method, **parameters)
        return self.receive(*expected)
