"""What a soak has seen, and the promises that it found broken."""

import collections
import enum
import threading
from collections.abc import Callable

Watch = Callable[[], set[bool | None]]


class Promise(enum.Enum):
    RESULTS = "Every result is right"
    KEYS = "Acknowledged keys stay"
    DELETIONS = "Acknowledged deletions hold"
    SECRETS = "Acknowledged secrets stay"
    KITS = "A kit brings everything back"
    ORDER = "Pipelined calls keep their order"
    LOCK = "Nothing passes a lock"
    USES = "Nothing passes maxUses"
    PIN = "Nothing passes a PIN"
    PROMPT = "Nothing passes a prompt"
    POLICY = "Nobody passes AllowGroups="
    ERRORS = "Only expected errors"
    ALIVE = "No program dies by itself"
    FLAT = "Resources stay flat"


class Tally:
    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.checks: collections.Counter[Promise] = collections.Counter()
        self.breaches: dict[Promise, list[str]] = collections.defaultdict(list)
        self._lock = threading.Lock()

    def count(self, what: str) -> None:
        with self._lock:
            self.counts[what] += 1

    def check(self, promise: Promise, holds: bool, detail: str) -> None:
        with self._lock:
            self.checks[promise] += 1
            if not holds:
                self.breaches[promise].append(detail)


class History:
    """A value that one thread changes. A call is judged by every value that it had while the call was under way."""

    def __init__(self, value: bool | None) -> None:
        self._values = [value]

    def set(self, value: bool | None) -> None:
        self._values.append(value)

    def watch(self) -> Watch:
        """Returns a function that gives the values held from now until it is called."""
        start = len(self._values) - 1
        return lambda: set(self._values[start:])
