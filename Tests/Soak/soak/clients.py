"""The kinds of client that use keys. Each has a thread, and repeats its step with pauses of about `pause` seconds."""

import contextlib
import threading
import traceback
from random import Random

from support import ssh_agent
from support.client import USER, connect, frame
from support.gates import PASSCODE, PIN, WRONG

from .keys import KINDS, KeyUser, verifies
from .tally import Promise, Watch
from .world import LOST, OK, Account, Fields, Line, World

# Keys whose aliases start so are deleted before resources are counted.
PASSING = "passing/"
PROMPT_ENDINGS = ("AuthenticationRequired", "AuthenticationFailed", "DeviceLocked", "LimitExceeded")
_LEVELS = ["software", "tpm"]
_QUICK_KINDS = [kind for kind in KINDS if not kind["algorithm"].startswith("rsa")]


class SoakClient(KeyUser):
    pause = 0.5

    def __init__(self, world: World, account: Account, random: Random, number: int) -> None:
        super().__init__(world, account, random)
        self.alias = f"{type(self).__name__}/{number}"

    def run(self, stop: threading.Event) -> None:
        self.stop = stop
        while not stop.wait(self.random.uniform(0, 2 * self.pause)):
            try:
                self.step()
            except Exception:
                self.tally.check(Promise.ERRORS, False, f"{self.alias}: {traceback.format_exc(-2)}")
                self.close()
            if self.random.random() < 0.1:
                self.close()
        self.close()

    def step(self) -> None:
        raise NotImplementedError

    def judge_lock(self, locked: Watch, outcome: str) -> None:
        """For a call that needs an unlocked user."""
        if locked() == {True} and outcome != LOST:
            self.tally.check(Promise.LOCK, outcome != OK, f"uid {self.account.uid} was locked")
        elif locked() == {False}:
            is_refused = outcome in ("DeviceLocked", "LimitExceeded")
            self.tally.check(Promise.ERRORS, not is_refused, f"uid {self.account.uid} was unlocked: {outcome}")


class Regular(SoakClient):
    def step(self) -> None:
        for _ in range(self.random.randint(1, 3)):
            self.use(self.random.choice(self.account.plain_keys))


class Churner(SoakClient):
    """Gives the same few aliases to one key after another, so a stale cache would give a wrong result."""

    pause = 1

    def step(self) -> None:
        alias = f"{self.alias}/{self.random.randrange(3)}"
        kind = self.random.choice(KINDS if self.random.random() < 0.01 else _QUICK_KINDS)
        if key := self.key(
            alias, recoverable=kind["securityLevel"] == "software" and self.random.random() < 0.5, **kind
        ):
            self.use(key)
            if self.random.random() < 0.3:
                self.delete(alias)


class Locked(SoakClient):
    def step(self) -> None:
        locked = self.account.locked.watch()
        outcome = self.use(self.random.choice(self.account.lockable_keys), "DeviceLocked", "LimitExceeded")
        self.judge_lock(locked, outcome)


class Spender(SoakClient):
    """Races itself for the uses of a key, and goes on trying for a while after they are spent."""

    pause = 1
    _id = None

    def step(self) -> None:
        options = {"securityLevel": self.random.choice(_LEVELS), "policy": {"maxUses": self.random.randint(1, 9)}}
        if not (key := self.key(self.alias, algorithm="p256", **options)):
            return
        if key["id"] != self._id:
            self._id, self._left = key["id"], key["policy"]["maxUses"]
        with contextlib.ExitStack() as stack:
            rivals = [KeyUser(self.world, self.account, self.random) for _ in range(4)]
            calls = [stack.enter_context(contextlib.closing(rival)).begin(key) for rival in rivals]
            outcomes = [finish("KeyUsedUp") for finish in calls]
        self._left -= outcomes.count(OK)
        if self._left <= 0 or "KeyUsedUp" in outcomes:
            self.tally.check(Promise.USES, self._left >= 0, f"{self.alias} was used {-self._left} times too often")
            if self.random.random() < 0.5:
                self.delete(self.alias)


class Guesser(SoakClient):
    """Counts its wrong PINs in a row. A guess that was interrupted may or may not have been tested."""

    pause = 1.5
    _ATTEMPTS = 3
    _id = None

    def step(self) -> None:
        options = {"securityLevel": self.random.choice(_LEVELS), "policy": {"pinAttempts": self._ATTEMPTS}, "pin": PIN}
        if not (key := self.key(PASSING + self.alias, algorithm="p256", **options)):
            return
        if key["id"] != self._id:
            self._id, self._at_least, self._at_most = key["id"], 0, 0
        pin = self.random.choice([PIN, PIN, WRONG, WRONG, WRONG, None])
        errors = ["KeyInvalidated"] if self._at_most >= self._ATTEMPTS else []
        outcome = self.use(key, *errors, *{PIN: [], WRONG: ["WrongPin"], None: ["PinRequired"]}[pin], pin=pin)
        is_spent = self._at_least >= self._ATTEMPTS
        if pin != PIN or is_spent:
            self.tally.check(Promise.PIN, outcome != OK, f"{self.alias} signed with {pin} after {self._at_least} wrong")
        if outcome == OK:
            self._at_least = self._at_most = 0
            self.tally.count("right PINs")
        elif pin:
            self._at_most += 1
            if outcome == "WrongPin":
                self._at_least += 1
            elif pin == PIN and not is_spent:
                self._at_least = 0
        if outcome == "KeyInvalidated" or self.random.random() < 0.1:
            self.delete(key["alias"])


class Asker(SoakClient):
    """Its reason tells the prompter what to do."""

    pause = 1

    def step(self) -> None:
        reason = self.random.choice(["approve", "approve", "refuse", "mistype", "ignore"])
        finish = self.begin(self.random.choice(self.account.asking_keys), reason=reason)
        if reason == "ignore" and not self.has_news():
            self.close()
            self.tally.count("hang-ups")
            return
        outcome = finish(*PROMPT_ENDINGS)
        if reason != "approve":
            self.tally.check(Promise.PROMPT, outcome != OK, f"signed after '{reason}'")
        elif outcome == OK:
            self.tally.count("prompts approved")


class Prompter(SoakClient):
    """Refuses every prompt to unlock, so that only the director changes the lock."""

    pause = 0.05

    def step(self) -> None:
        self.send(f"{USER}.WatchPrompts", more=True)
        with contextlib.closing(Line(self.world, self.account)) as answers:
            while not self.stop.is_set():
                if not self.has_news():
                    continue
                outcome, news = self.receive()
                if outcome != OK:
                    break
                if prompt := news.get("prompt"):
                    self._answer(answers, prompt)
        self.close()

    def _answer(self, line: Line, prompt: Fields) -> None:
        def answer(passcode: bytes | None, *expected: str) -> None:
            line.call(f"{USER}.AnswerPrompt", "PromptNotFound", *expected, id=prompt["id"], passcode=passcode)

        wish = "refuse" if prompt["operation"] == "unlock" else prompt["reason"]
        if wish == "mistype" and line.call(f"{USER}.GetState")[1].get("attemptsLeft", 0) > 6:
            answer(WRONG, "WrongPasscode")
        if wish != "ignore":
            answer(PASSCODE if wish == "approve" else None)


class Watcher(SoakClient):
    def step(self) -> None:
        locked = self.account.locked.watch()
        self.send(f"{USER}.WatchState", more=True)
        while not self.stop.is_set() and self.random.random() < 0.9:
            if not self.has_news():
                continue
            outcome, news = self.receive()
            if outcome != OK:
                break
            is_right = bool(locked() & {news["locked"], None})
            self.tally.check(Promise.RESULTS, is_right, f"a watcher of uid {self.account.uid} was told {news}")
            self.tally.count("lock states watched")
        self.close()


class Quitter(SoakClient):
    """Hangs up within a message, or before its reply."""

    def step(self) -> None:
        match self.random.randrange(4):
            case 0:
                self.begin(self.random.choice(self.account.plain_keys + self.account.lockable_keys))
            case 1:
                self.send("Sign", alias=self.random.choice(self.account.plain_keys)["alias"], message=bytes(100_000))
            case 2:
                self.send("CreateKey", alias=PASSING + self.alias, **self.random.choice(_QUICK_KINDS))
                self.send("DeleteKey", alias=PASSING + self.alias)
            case 3:
                self.send("ListKeys")
                if self.client:
                    with contextlib.suppress(ConnectionError):
                        self.client.socket.sendall(frame("Seal", alias="a", plaintext=bytes(50_000))[:-9])
        self.close()
        self.tally.count("hang-ups")


class Outsider(SoakClient):
    def step(self) -> None:
        outcome, _ = self.call("ListKeys", "PermissionDenied")
        self.tally.check(Promise.POLICY, outcome != OK, f"uid {self.account.uid} got in")
        self.close()


class SSHUser(SoakClient):
    def step(self) -> None:
        key, data = self.random.choice(self.account.ssh_keys), self.random.randbytes(100)
        running, powered = self.world.running.watch(), self.world.powered.watch()
        with contextlib.closing(ssh_agent.AgentClient(connect(self.world.agent.socket))) as agent:
            agent.send(ssh_agent.sign_request(ssh_agent.blob_of(key), data, ssh_agent.RSA_SHA512))
            if self.random.random() < 0.1:
                self.tally.count("hang-ups")
                return
            reply = agent.receive()
        if reply == ssh_agent.FAILURE:
            self.tally.check(Promise.ERRORS, False in running() | powered(), f"the agent refused {key['alias']}")
            return
        is_right = verifies(ssh_agent.verify, ssh_agent.public_key(key), data, *ssh_agent.split(reply[1:]))
        self.tally.check(Promise.RESULTS, is_right, f"{key['alias']} through the agent")
        self.tally.count("signatures through the SSH agent")
