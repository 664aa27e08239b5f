"""A client that writes many calls before it reads a reply. They must end as if they were served one by one."""

from typing import Any

from support.client import USER, frame

from .clients import SoakClient
from .keys import Judge
from .tally import Promise
from .world import LOST, OK, Fields

_LOCK, _UNLOCK, _STATE = f"{USER}.Lock", f"{USER}.Unlock", f"{USER}.GetState"
_WEIGHTS = {"Sign": 24, "GetKey": 2, _STATE: 1, _LOCK: 2, _UNLOCK: 2, "DeleteKey": 1}


class Pipeliner(SoakClient):
    """Has an account to itself, so the calls before each one decide how it must end."""

    pause = 0.2
    _held: list[bytes] | None = None

    def send(self, method: str, **parameters: Any) -> None:
        if self._held is None:
            super().send(method, **parameters)
        else:
            self._held.append(frame(method, **parameters))

    def step(self) -> None:
        doomed = self.key(self.alias, algorithm="p256", securityLevel=self.random.choice(["software", "tpm"]))
        others = [
            self.key(f"{self.alias}/{name}", algorithm=name, securityLevel="software") for name in ("p384", "ed25519")
        ]
        if not doomed or not all(others):
            return
        lockable = [key for key in self.account.lockable_keys if key["purpose"] == "sign"]
        keys = [doomed, doomed, *others, *lockable, *self.account.plain_keys]
        methods = self.random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=self.random.randint(1, 31))
        self._held = []
        calls = [
            self._hold(each, doomed if each == "DeleteKey" else self.random.choice(keys))
            for each in [_UNLOCK, *methods]
        ]
        held, self._held = self._held, None
        self.write("a pipeline", b"".join(held))

        # None after a change that the chip or the disk has failed.
        is_locked: bool | None = None
        is_deleted = False
        for place, (method, key, is_right) in enumerate(calls):
            outcome, reply = self.receive("DeviceLocked", "KeyNotFound")
            due = {OK}
            if method in ("Sign", "GetKey", "DeleteKey") and key is doomed and is_deleted:
                due = {"KeyNotFound"}
            elif method == "Sign" and key in lockable:
                due = {True: {"DeviceLocked"}, False: {OK}, None: {OK, "DeviceLocked"}}[is_locked]
            if outcome not in (LOST, "BackendUnavailable"):
                holds = outcome in due and (outcome != OK or bool(is_right(reply)))
                holds &= method != _STATE or is_locked in (None, reply.get("locked"))
                self.tally.check(Promise.ORDER, holds, f"{method} {key['alias']} at {place} of {methods}: {outcome}")
                self._count(method, outcome)
            if method in (_LOCK, _UNLOCK):
                is_locked = method == _LOCK if outcome == OK else None
            elif method == "DeleteKey" and not is_deleted:
                self.note_deletion(self.alias, outcome)
                is_deleted = outcome == OK

    def _hold(self, method: str, key: Fields) -> tuple[str, Fields, Judge]:
        """Each signature is over a message of its own, so none passes for another's."""
        if method == "Sign":
            verifies = self._sign(key, alias=key["alias"])
            return method, key, lambda reply: "signature" in reply and verifies(reply)
        self.send(method, **({"alias": key["alias"]} if method.endswith("Key") else {}))
        if method == "GetKey":
            return method, key, lambda reply: reply.get("key", {}).get("id") == key["id"]
        return method, key, lambda reply: "locked" in reply if method == _STATE else not reply

    def _count(self, method: str, outcome: str) -> None:
        if method == "Sign":
            names = {"DeviceLocked": "calls after a Lock", "KeyNotFound": "calls after a DeleteKey"}
            self.tally.count(f"pipelined {names.get(outcome, 'signatures')}")
