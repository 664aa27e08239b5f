"""Runs a command once for each fault at each of its steps, and accepts only the old state or the new."""

import bisect
import contextlib
import dataclasses
import itertools
import json
import random
import shlex
import shutil
import signal
import sqlite3
import time
from collections.abc import Callable

from .faulty_disk import Fault, FaultyDisk
from .faulty_sockets import Break, DaemonRelay
from .programs import c_library
from .sweep import IS_EXHAUSTIVE

NEVER = 1 << 30


def read_only(*folders):
    """What a command runs under to find these folders mounted read-only. Only that command sees the mounts."""
    script = "".join(f"mount --bind -o ro {shlex.quote(str(each))} {shlex.quote(str(each))} && " for each in folders)
    return ["unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]


def keep_sign_ins_recent(server):
    """A whole sweep outlasts the minutes for which a sign-in counts as recent, or an invitation holds."""
    now = int(time.time())
    server.sql(f"UPDATE proofs SET completed = {now}")
    server.sql(f"UPDATE sessions SET first_factor = {now}")
    server.sql(f"UPDATE invitations SET expires = {now + 600} WHERE expires < {now + 600}")


def trials(name, steps, faults, most=5):
    """The steps to spoil, each with its fault. Under `make test-sweeps`, that is every step with every fault.

    Otherwise the faults take turns, over every step or over `most` that are evenly spread. The name is the seed.
    """
    assert steps > 0, f"{name} takes no step"
    print(f"{name}: {steps} steps, {len(faults)} faults")
    if IS_EXHAUSTIVE:
        return list(itertools.product(range(1, steps + 1), faults))
    chance, count = random.Random(name), min(most or steps, steps)
    numbers = [1 + chance.randrange(steps * part // count, steps * (part + 1) // count) for part in range(count)]
    return list(zip(numbers, itertools.cycle(chance.sample(list(faults), len(faults)))))


@dataclasses.dataclass
class Command:
    """A row of a program's table."""

    words: list
    changes: dict
    """How the state that it leaves differs from the one before."""
    secrets: dict = dataclasses.field(default_factory=dict)
    prepare: Callable | None = None
    tries: list = dataclasses.field(default_factory=list)
    """The secrets of which one may work afterwards, the newer first."""
    refusal: str | None = None
    """The error in which it ends when nothing is at fault."""
    unfinished: dict | None = None
    """What marks the one state in between that it may leave. Running it again must then finish the work."""

    def filled(self, **values):
        """With these values for the {names} in its words and secrets."""
        secrets = {name: secret.format(**values) for name, secret in self.secrets.items()}
        return dataclasses.replace(self, words=[word.format(**values) for word in self.words], secrets=secrets)


class Stage:
    """A home whose program meets faults in the folder `root` and on its way to the daemon.

    A subclass has `prepare`, which fills the command in, `observe`, which tells the state by using it, and
    `next_command`, which runs any that tidies up.
    """

    def __init__(self, home, root, command, server=None):
        home.environment["LD_PRELOAD"] = str(c_library("cheap_argon2"))
        self.home, self._server = home, server
        self.command = self.prepare(command)
        self.disk = FaultyDisk(root)
        self.relay = DaemonRelay(home.folder / "relay", home.daemon.socket)
        libraries = f"{home.environment['LD_PRELOAD']}:{self.disk.variables['LD_PRELOAD']}"
        home.environment |= self.disk.variables | {"LD_PRELOAD": libraries, "KEYSTORED_SOCKET": str(self.relay.path)}
        self._image, self._keys, self._store = self.disk.image(), self._keystore(), home.daemon.stored_files()
        self._chip = home.folder / "chip"
        self._chip.mkdir()
        for state in home.daemon.tpm.folder.glob("tpm2-*"):
            shutil.copy(state, self._chip)
        self._database = sqlite3.connect(":memory:")
        if server:
            with contextlib.closing(sqlite3.connect(server.database)) as live:
                live.backup(self._database)

    def close(self):
        self.relay.close()
        self._database.close()

    def act(self):
        return self.home.run("--json", *self.command.words, check=False, input="new", **self.command.secrets)

    def finish(self):
        return self.act()

    def rehearse(self):
        """Runs the command without a fault, and returns how many steps it has for each kind of fault."""
        self._old = self.observe("", self.command.tries[::-1])
        self._new = self._old | self.command.changes
        assert self._new != self._old
        self._restore()
        self.disk.spoil(NEVER, Fault.ERROR)
        self.relay.spoil(NEVER, Break.REFUSED)
        result, steps = self.act(), {Fault: self.disk.steps, Break: self.relay.steps}
        assert self._judge(result, None) == "done", result
        return steps

    def sweep(self, name):
        for faults, steps in self.rehearse().items():
            for number, fault in trials(f"{name} ({faults.__name__})", steps, faults):
                self.trial(number, fault)

    def close_in(self, fault):
        """Tries the two steps between which the old state gives way to the new, and finds them by bisection."""
        steps = range(1, self.rehearse()[Fault] + 1)
        turn = bisect.bisect(steps, False, key=lambda number: self.trial(number, fault) != "old")
        assert 0 < turn < len(steps)

    def trial(self, number, fault):
        where = self.disk if isinstance(fault, Fault) else self.relay
        self._restore()
        where.spoil(number, fault)
        result = self.act()
        where.mend()
        print(f"  {fault.name} at {number}: {result.returncode} {result.stderr.strip()}")
        outcome = self._judge(result, fault)
        print(f"    {outcome}")
        return outcome

    def _judge(self, result, fault):
        is_done = self._is_done(result, fault)
        if is_done:
            self.disk.cut_power()
        elif fault in (Fault.KILL, Fault.READ_ONLY):
            # What the command left may not be durable, and the next one must not destroy what came before it.
            self.disk.spoil(1, Fault.POWER_CUT)
            after = self.next_command()
            self.disk.mend()
            if after.returncode == -signal.SIGKILL:
                self.disk.after_death()
        elif isinstance(fault, Fault):
            self.disk.after_death()
        state = self.observe(result.stdout, self.command.tries if is_done else self.command.tries[::-1])
        if not is_done and state == self._old:
            return "old"
        if not is_done and state != self._new and self.command.unfinished:
            assert self.command.unfinished.items() <= state.items(), state
            result = self.finish()
            assert self._is_done(result, None), result
            assert self.observe(result.stdout, self.command.tries) == self._new
            return "unfinished"
        assert state == self._new
        return "done" if is_done else "new"

    def _is_done(self, result, fault):
        """Whether it ended as it does without a fault. If not, it was killed or has named the fault."""
        if result.returncode == -signal.SIGKILL:
            assert fault.is_fatal
            return False
        if result.returncode == 0:
            assert not self.command.refusal
            return True
        error = json.loads(result.stderr.splitlines()[-1])
        name = error["error"].rpartition(".")[2]
        if name == self.command.refusal:
            return True
        if isinstance(fault, Fault):
            assert name in ("DiskFailed", "CleanupFailed") and error["parameters"]["nextStep"], error
        else:
            assert name in ("BackendUnavailable", "ConnectionLost", "CleanupFailed", "Locked"), error
        return False

    def _keystore(self):
        return {(key["alias"], key.get("pinAttemptsLeft")) for key in self.home.daemon.client.keys()}

    def _restore(self):
        self.disk.restore(self._image)
        daemon, keys = self.home.daemon, self._keystore()
        if keys >= self._keys:
            for alias, _ in keys - self._keys:
                daemon.client.delete(alias)
        else:
            daemon.kill()
            daemon.tpm.replace(self._chip)
            daemon.restore(self._store).start()
        if self._server:
            with contextlib.closing(sqlite3.connect(self._server.database)) as live:
                self._database.backup(live)
            keep_sign_ins_recent(self._server)
