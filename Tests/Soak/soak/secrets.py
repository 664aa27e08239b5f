"""Setting, reading and deleting secrets, with every value held against what was acknowledged."""

from collections.abc import Iterable

from support.client import SECRETS, decode
from support.gates import ALWAYS, WHEN_UNLOCKED

from .clients import PROMPT_ENDINGS, SoakClient
from .keys import KeyUser
from .tally import Promise
from .world import LOST, OK, Fields, Values

# The secret that needs the passcode at each reading.
ASKING = "asking"
ABSENT: Values = (None, None)


class SecretUser(KeyUser):
    def set_secret(self, name: str, policy: Fields, *expected: str) -> str:
        value, states = self._data(), self._states(name)
        outcome, _ = self.call(f"{SECRETS}.SetSecret", *expected, name=name, value=value, policy=policy)
        self._note(name, outcome, {(value, present) for present, _ in states})
        if outcome == OK:
            self.tally.count("secrets made" if ABSENT in states else "secrets replaced")
        return outcome

    def delete_secret(self, name: str) -> None:
        outcome, _ = self.call(f"{SECRETS}.DeleteSecret", "SecretNotFound", name=name)
        if outcome in (OK, "SecretNotFound"):
            self._observe(name, {state for state in self._states(name) if (state != ABSENT) == (outcome == OK)})
        self._note(name, outcome, {ABSENT})
        if outcome == OK:
            self.tally.count("secrets deleted")

    def read_secret(self, name: str, *expected: str, previous: bool = False, reason: str | None = None) -> str:
        parameters = {"name": name, "previous": previous, "reason": reason}
        outcome, reply = self.call(f"{SECRETS}.GetSecret", "SecretNotFound", *expected, **parameters)
        if outcome in (OK, "SecretNotFound"):
            value = decode(reply["value"]) if outcome == OK else None
            self._observe(name, {state for state in self._states(name) if state[previous] == value})
        if outcome == OK:
            self.tally.count("secrets read")
        return outcome

    def use_records(self, keys: Iterable[Fields]) -> None:
        """For an unlocked user: uses these keys and reads every secret, but for those with a further gate."""
        for key in keys:
            if not any(key["policy"].get(gate) for gate in ["maxUses", "authentication", "pinAttempts"]):
                self.use(key)
        for name in self.account.secrets.keys() - {ASKING}:
            self.read_secret(name)
            self.read_secret(name, previous=True)

    def _states(self, name: str) -> set[Values]:
        return self.account.secrets.setdefault(name, {ABSENT})

    def _note(self, name: str, outcome: str, changed: set[Values]) -> None:
        if outcome in (OK, LOST):
            self.account.secrets[name] = changed | (self._states(name) if outcome == LOST else set())

    def _observe(self, name: str, fitting: set[Values]) -> None:
        self.tally.check(Promise.SECRETS, bool(fitting), f"{name} of uid {self.account.uid} is not as it was left")
        self.account.secrets[name] = fitting or self._states(name)


class SecretKeeper(SoakClient, SecretUser):
    def step(self) -> None:
        is_lockable = self.random.random() < 0.5
        name = f"{self.alias}/{'lockable' if is_lockable else 'plain'}"
        refusals = ["DeviceLocked", "LimitExceeded"] if is_lockable else []
        locked, exists = self.account.locked.watch(), ABSENT not in self._states(name)
        chance = self.random.random()
        if chance < 0.15:
            self.delete_secret(name)
            return
        if chance < 0.5:
            outcome = self.set_secret(name, WHEN_UNLOCKED if is_lockable else ALWAYS, *refusals)
        else:
            outcome = self.read_secret(name, *refusals, previous=chance > 0.85)
        if is_lockable and exists:
            self.judge_lock(locked, outcome)
            if outcome == "DeviceLocked":
                self.tally.count("secrets refused by a lock")


class SecretAsker(SoakClient, SecretUser):
    """Its reason tells the prompter what to do."""

    def step(self) -> None:
        reason = self.random.choice(["approve", "refuse"])
        outcome = self.read_secret(ASKING, *PROMPT_ENDINGS, reason=reason)
        if reason == "refuse":
            self.tally.check(Promise.PROMPT, outcome != OK, "a secret was read after a refusal")
        if (reason, outcome) == ("refuse", "AuthenticationFailed"):
            self.tally.count("secrets refused by a prompt")
        elif outcome == OK:
            self.tally.count("secrets read after a prompt")
